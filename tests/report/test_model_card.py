from reid.config.loading import to_dict
from reid.report.display_names import SCORE_NAMES
from reid.report.model_card import render_model_card


def test_model_card_names_data_and_scores_as_text_without_paths(make_tiny_config):
    config = make_tiny_config(**{"model.weights": "private/start.pth", "data.source_pattern": "private/(?P<id>.*)"})
    record = {
        "inputs": {"command": "run"},
        "sources": ["/private/<b>old"],
        "target": r"C:\private\new.csv",
        "data": {"source_images": 64, "source_identities": 8, "target_images": 48, "target_cameras": 4},
        "versions": {"reid": "1.0"},
    }
    card = render_model_card(
        record,
        to_dict(config),
        {"a|b": dict.fromkeys(SCORE_NAMES, 12.34)},
        {"outcome": "unclear", "reasons": ["Too few images."]},
    )
    assert "private" not in card
    for text in ("&lt;b&gt;old (64 images of 8", "new.csv (48 images, 4 cameras)", "| a&#124;b | 12.3 |", "## Terms"):
        assert text in card
    assert "      weights: start.pth\n" in card

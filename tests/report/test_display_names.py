import pytest

from reid.report.display_names import get_baseline_name, get_named_scores


@pytest.mark.parametrize(
    ("input_names", "has_policy", "has_searched", "expected"),
    [
        (["source"], False, False, "Source only"),
        (["source"], True, False, "Source, given policy"),
        (["source"], True, True, "Source, policy searched for the target"),
        (["source", "model"], False, False, "Starting model"),
        ([], False, False, "Starting weights"),
    ],
)
def test_baseline_row_is_named_by_what_its_model_has_seen(input_names, has_policy, has_searched, expected):
    name = get_baseline_name(dict.fromkeys(input_names, ""), has_policy=has_policy, has_searched=has_searched)
    assert list(get_named_scores({"adapted": 2, "source_only": 1}, name).items()) == [(expected, 1), ("Adapted", 2)]

"""report.html: one self-contained file that runs no script."""

from collections.abc import Mapping
from typing import Any

from reid.report.curves import draw_cmc_chart, draw_loss_chart, draw_map_chart
from reid.report.display_names import DIAGNOSTIC_NAMES, SCORE_NAMES, get_camera_columns
from reid.report.drawing import to_data_url
from reid.report.image_strips import Strip
from reid.report.settings_text import format_settings_as_yaml
from reid.report.templates import render_template

STAGE_TITLES = {"train": "Training on the source", "adapt": "Adaptation"}


def render_report(
    *,
    name: str,
    record: Mapping[str, Any],
    settings: Mapping[str, Any],
    scores: Mapping[str, Any],
    verdict: Mapping[str, Any] | None,
    metrics: list[dict[str, Any]],
    features_chart: bytes | None,
    effects_chart: bytes | None,
    contact_sheet: bytes | None,
    strips_by_heading: dict[str, list[Strip]],
) -> str:
    """Return the HTML of the run `name`. `record` and `settings` are the two parts of its config.yaml."""
    charts = {"CMC curves": draw_cmc_chart(scores)} if scores else {}
    for stage_name, title in STAGE_TITLES.items():
        if rows := [row for row in metrics if row["stage"] == stage_name]:
            charts[f"Losses: {title}"] = draw_loss_chart(title, rows)
        if score_rows := [row for row in rows if "test" in row]:
            charts[f"mAP: {title}"] = draw_map_chart(title, score_rows)
    camera_table = list(scores.values())[-1]["cameras"] if scores else {}
    return render_template(
        "page.html",
        name=name,
        record=record,
        settings=format_settings_as_yaml(settings),
        verdict=verdict,
        scores=scores,
        cameras={"rows": camera_table, "columns": get_camera_columns(camera_table)},
        charts={title: to_data_url(chart) for title, chart in charts.items()},
        features_chart=features_chart and to_data_url(features_chart),
        effects_chart=effects_chart and to_data_url(effects_chart),
        contact_sheet=contact_sheet and to_data_url(contact_sheet),
        sections={heading: strips for heading, strips in strips_by_heading.items() if strips},
        score_names=SCORE_NAMES,
        diagnostic_names=DIAGNOSTIC_NAMES,
    )

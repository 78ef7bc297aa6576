"""The model card: a Markdown description of a run's model that can be published. It holds no path and no image."""

import textwrap
from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any

from reid.report.display_names import SCORE_NAMES
from reid.report.settings_text import format_settings_as_yaml
from reid.utils.text import escape_markdown, format_count

FRONT_MATTER = """\
---
library_name: reid-adapt
pipeline_tag: image-feature-extraction
tags: [person-re-identification]
---"""
TERMS = """\
The terms of the training data and of the starting weights also apply to this model. Public re-identification data sets
are usually for non-commercial research only. The model's features can identify people, so they are personal data
under many laws. Its accuracy on other cameras and populations is unknown."""


def render_model_card(
    record: Mapping[str, Any], settings: Mapping[str, Any], scores: Mapping[str, Any], verdict: Mapping[str, Any] | None
) -> str:
    """Return the card of a run. `record` and `settings` are the parts of its config.yaml; `scores` is keyed by row."""
    model = settings["model"]
    is_hub_name = "revision" in record.get("weights", {})
    weights_name = model["weights"] if is_hub_name else _get_file_name(model["weights"])
    published_settings = {key: value for key, value in settings.items() if key != "data"}
    published_settings["model"] = {**model, "weights": weights_name}
    sections = [
        FRONT_MATTER,
        f"# Person re-identification model: {escape_markdown(model['backbone'])}",
        f"It embeds RGB crops of {model['height']} x {model['width']} pixels, and was trained by "
        f"`reid {record['inputs']['command']}` {record['versions'].get('reid', '')}. Give its file or its repository "
        "to any command's `--model`, to `reid.Model` or to `reid.load_network`.",
        "## Data",
        "\n".join(f"- {line}" for line in _describe_data(record, weights_name)),
        "## Scores",
        _format_scores(scores) if scores else "The data had no labelled query and gallery.",
        *([f"Verdict without labels: {verdict['outcome']}. {' '.join(verdict['reasons'])}"] if verdict else []),
        "## Terms",
        TERMS,
        "## Settings",
        textwrap.indent(format_settings_as_yaml(published_settings), "    "),  # no text can end an indented code block
    ]
    return "\n\n".join(sections)


def _describe_data(record: Mapping[str, Any], weights_name: str) -> list[str]:
    counts, lines = record.get("data"), []
    if record["sources"]:
        names = ", ".join(escape_markdown(_get_file_name(source)) for source in record["sources"])
        size = f" ({counts['source_images']} images of {counts['source_identities']} identities)" if counts else ""
        lines.append(f"Labelled source: {names}{size}")
    if "target" in record:
        size = (
            f" ({counts['target_images']} images, {format_count(counts['target_cameras'], 'camera')})" if counts else ""
        )
        lines.append(f"Unlabelled target: {escape_markdown(_get_file_name(record['target']))}{size}")
    if digest := record["inputs"].get("model"):
        lines.append(f"Starting weights: a model with its own training data, whose SHA-256 begins with {digest}")
    else:
        lines.append(f"Starting weights: {escape_markdown(weights_name)}")
    return lines


def _format_scores(scores: Mapping[str, Any]) -> str:
    lines = [["In percent", *SCORE_NAMES.values()], ["---"] * (1 + len(SCORE_NAMES))]
    lines += [[escape_markdown(name), *(f"{row[key]:.1f}" for key in SCORE_NAMES)] for name, row in scores.items()]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _get_file_name(path: str) -> str:
    return PureWindowsPath(path).name  # this class parses POSIX paths too

"""The report's charts of scores and losses, as PNG."""

from collections.abc import Mapping
from typing import Any

from reid.report.drawing import create_figure, encode_png, escape_label
from reid.training.metrics import MetricsRow, get_losses

FIGURE_SIZE = (4.4, 3.0)


def draw_cmc_chart(scores: Mapping[str, Mapping[str, Any]]) -> bytes:
    """Return a PNG with one CMC curve for each model in `scores`, which is keyed by display name."""
    figure = create_figure(*FIGURE_SIZE)
    axes = figure.subplots()
    for model_name, model_scores in scores.items():
        cmc = model_scores["cmc"]
        axes.plot(range(1, len(cmc) + 1), cmc, ".-", label=escape_label(model_name))
    axes.set(title="CMC", xlabel="Rank", ylabel="Queries matched, %", xticks=[1, 5, 10, 15, 20])
    axes.legend(frameon=False, loc="lower right")
    return encode_png(figure)


def draw_loss_chart(title: str, rows: list[MetricsRow]) -> bytes:
    """Return a PNG with one curve for each loss in `rows`, the records of one stage in metrics.jsonl."""
    step_rows = [row for row in rows if "rate" in row]  # the other rows hold cluster counts or scores
    loss_names = list(get_losses(step_rows[0]))
    steps = [row["step"] for row in step_rows]
    figure = create_figure(*FIGURE_SIZE)
    axes = figure.subplots()
    for loss_name in loss_names:
        axes.plot(steps, [row[loss_name] for row in step_rows], ".-", label=loss_name.replace("_", "-"))
    axes.set(title=title, xlabel="Step", ylabel="Weighted loss", ylim=(0, None))
    axes.legend(frameon=False)
    return encode_png(figure)


def draw_map_chart(title: str, rows: list[MetricsRow]) -> bytes:
    """Return a PNG with the mAP curve of each test set in `rows`, the periodic scores of one stage."""
    figure = create_figure(*FIGURE_SIZE)
    axes = figure.subplots()
    test_names = list(dict.fromkeys(row["test"] for row in rows))
    for test_name in test_names:
        steps, values = zip(*((row["step"], row["mAP"]) for row in rows if row["test"] == test_name), strict=True)
        axes.plot(steps, values, ".-")
    axes.set(title=title, xlabel="Step", ylabel="mAP, %")
    axes.legend(axes.lines, list(map(escape_label, test_names)), frameon=False)
    return encode_png(figure)

"""The plot of an ablation or a sweep. Error bars are standard deviations over seeds."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from reid.report.ablation_table import METRIC_KEYS, AblationRow, format_setting_value, format_settings
from reid.report.display_names import SCORE_NAMES
from reid.report.drawing import BLUE, create_figure, escape_label


def draw_table_plot(rows: Sequence[AblationRow]) -> Figure:
    """Return a curve over each key that the `rows` of a sweep vary, or a bar for each row of an ablation."""
    keys = list(rows[0]["settings"])
    if not keys:
        return _draw_bars(rows)
    figure = create_figure(1 + 3 * len(keys), 4.6)
    grid = figure.subplots(len(METRIC_KEYS), len(keys), sharex="col", sharey="row", squeeze=False)
    for key, column in zip(keys, grid.T, strict=True):
        _draw_curves(rows, key, list(column))
    for axes, metric_key in zip(grid[:, 0], METRIC_KEYS, strict=True):
        axes.set_ylabel(f"{SCORE_NAMES[metric_key]}, %")
    return figure


def _draw_bars(rows: Sequence[AblationRow]) -> Figure:
    figure, positions = create_figure(8, 1 + 0.3 * len(rows)), range(len(rows))
    for axes, metric_key in zip(figure.subplots(1, len(METRIC_KEYS), sharey=True), METRIC_KEYS, strict=True):
        means, deviations = zip(
            *((row[metric_key]["mean"], row[metric_key]["spread"] or 0) for row in rows), strict=True
        )
        axes.barh(positions, means, xerr=deviations, color=BLUE)
        axes.set_yticks(positions, [escape_label(row["name"]) for row in rows])
        axes.set(xlabel=f"{SCORE_NAMES[metric_key]}, %", ylim=(len(rows) - 0.5, -0.5))
    return figure


def _draw_curves(rows: Sequence[AblationRow], key: str, axes_by_metric: list[Axes]) -> None:
    """Draw a curve over the evenly spaced values of `key` for each combination of the other keys' values."""
    if all(isinstance(row["settings"][key], int | float) for row in rows):
        rows = sorted(rows, key=lambda row: float(row["settings"][key]))  # type: ignore[arg-type]
    labels = list(dict.fromkeys(format_setting_value(row["settings"][key]) for row in rows))
    curves: dict[str, list[AblationRow]] = {}
    for row in rows:
        other_settings = {name: value for name, value in row["settings"].items() if name != key}
        curves.setdefault(format_settings(other_settings), []).append(row)
    # A single point belongs to the sweep of another key.
    curves = {name: points for name, points in curves.items() if len(points) > 1} or curves
    for axes, metric_key in zip(axes_by_metric, METRIC_KEYS, strict=True):
        for name, points in curves.items():
            axes.errorbar(
                [labels.index(format_setting_value(row["settings"][key])) for row in points],
                [row[metric_key]["mean"] for row in points],
                [row[metric_key]["spread"] or 0 for row in points],
                fmt="o-",
                label=escape_label(name),
            )
    axes_by_metric[-1].set_xticks(range(len(labels)), list(map(escape_label, labels)))
    axes_by_metric[-1].set_xlabel(escape_label(key))
    if len(curves) > 1:
        axes_by_metric[0].legend(frameon=False, fontsize="small")

"""The table of an ablation or a sweep: its rows, summarised over seeds, and its formats."""

import json
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean, stdev
from typing import Literal, NamedTuple, TypedDict

from pydantic import JsonValue

from reid.data.tables import to_csv
from reid.utils.text import escape_control_characters, escape_markdown

METRIC_KEYS: tuple[Literal["mAP", "rank1"], ...] = ("mAP", "rank1")
LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # at the start of a row, they would be options of `\\`
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
)


class MetricSummary(TypedDict):
    mean: float
    spread: float | None  # the standard deviation; None for one seed
    values: list[float]


class AblationRow(TypedDict):
    """The lists follow the order of `seeds`. `verdicts` is empty for a model that is not adapted."""

    name: str
    settings: dict[str, JsonValue]  # of a sweep: the value of each varied key
    seed_count: int
    seeds: list[int]
    mAP: MetricSummary
    rank1: MetricSummary
    verdicts: list[str]


class SeedResult(NamedTuple):
    mAP: float
    rank1: float
    verdict: str | None


def summarize_row(name: str, settings: Mapping[str, JsonValue], results: Mapping[int, SeedResult]) -> AblationRow:
    """Return the row for `results`, which are keyed by seed."""

    def summarize_values(values: list[float]) -> MetricSummary:
        return MetricSummary(mean=fmean(values), spread=stdev(values) if len(values) > 1 else None, values=values)

    seeds = sorted(results)
    return AblationRow(
        name=name,
        settings=dict(settings),
        seed_count=len(seeds),
        seeds=seeds,
        mAP=summarize_values([results[seed].mAP for seed in seeds]),
        rank1=summarize_values([results[seed].rank1 for seed in seeds]),
        verdicts=[verdict for seed in seeds if (verdict := results[seed].verdict)],
    )


def merge_rows(rows: Sequence[AblationRow], get_base_value: Callable[[str], JsonValue]) -> list[AblationRow]:
    """Return one row per distinct name or settings in `rows`, with all of its seeds.

    A sweep's row gets `get_base_value(key)` for each key that only other rows vary, and is named by its settings.
    """
    base_settings = {key: get_base_value(key) for row in rows for key in row["settings"]}
    merged_rows: dict[str, AblationRow] = {}
    for row in rows:
        settings = base_settings | row["settings"]
        name = format_settings(settings) or row["name"]
        earlier_results = _get_seed_results(merged_rows[name]) if name in merged_rows else {}
        merged_rows[name] = summarize_row(name, settings, earlier_results | _get_seed_results(row))
    return list(merged_rows.values())


def _get_seed_results(row: AblationRow) -> dict[int, SeedResult]:
    verdicts: Sequence[str | None] = row["verdicts"] or [None] * len(row["seeds"])
    results = map(SeedResult, row["mAP"]["values"], row["rank1"]["values"], verdicts)
    return dict(zip(row["seeds"], results, strict=True))


def format_setting_value(value: JsonValue) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def format_settings(settings: Mapping[str, JsonValue]) -> str:
    return ", ".join(f"{key}={format_setting_value(value)}" for key, value in settings.items())


def make_table_cells(rows: Sequence[AblationRow]) -> list[list[str]]:
    """Return the header and the cells of `rows` for display, as unescaped text."""
    lines = [[*(rows[0]["settings"] or ["Row"]), "mAP", "Rank-1", "Seeds", "Verdict without labels"]]
    for row in rows:
        metrics = [_format_metric(row[key]) for key in METRIC_KEYS]
        lines.append([*_get_label_cells(row), *metrics, str(row["seed_count"]), ", ".join(row["verdicts"])])
    return lines if any(row["verdicts"] for row in rows) else [cells[:-1] for cells in lines]


def format_markdown(rows: Sequence[AblationRow]) -> str:
    header, *lines = ([escape_markdown(cell) for cell in cells] for cells in make_table_cells(rows))
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [header, ["---"] * len(header), *lines])


def format_latex(rows: Sequence[AblationRow]) -> str:
    """Return a `tabular` environment that needs no package."""
    table_cells = make_table_cells(rows)
    header, *lines = (" & ".join(map(_escape_latex, cells)) + r" \\" for cells in table_cells)
    begin = rf"\begin{{tabular}}{{{'l' * len(table_cells[0])}}}"
    return "\n".join([begin, r"\hline", header, r"\hline", *lines, r"\hline", r"\end{tabular}", ""])


def format_csv(rows: Sequence[AblationRow]) -> str:
    """Return the unrounded means and standard deviations. The deviation of one seed is blank."""
    header = [*(rows[0]["settings"] or ["name"]), "mAP", "mAP_std", "rank1", "rank1_std", "seed_count"]
    lines: list[Sequence[object]] = [header]
    for row in rows:
        metrics = [value for key in METRIC_KEYS for value in (row[key]["mean"], row[key]["spread"])]
        lines.append([*map(escape_control_characters, _get_label_cells(row)), *metrics, row["seed_count"]])
    return to_csv(lines)


def _get_label_cells(row: AblationRow) -> list[str]:
    return [format_setting_value(value) for value in row["settings"].values()] or [row["name"]]


def _format_metric(summary: MetricSummary) -> str:
    return f"{summary['mean']:.1f}" + ("" if summary["spread"] is None else f" ± {summary['spread']:.1f}")


def _escape_latex(text: str) -> str:
    return escape_control_characters(text).translate(LATEX_ESCAPES)

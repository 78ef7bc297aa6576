"""Formatting and printing of command results."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reid.data.tables import to_csv
from reid.report.display_names import DIAGNOSTIC_NAMES, SCORE_NAMES, get_camera_columns, get_named_scores
from reid.utils.process_group import is_main_process
from reid.utils.text import escape_control_characters, sort_naturally

if TYPE_CHECKING:
    from reid.augment.policy import Policy

JsonObject = Mapping[str, Any]

MAX_BAR_WIDTH, MAX_BAR_COUNT = 30, 20


def print_output(text: str) -> None:
    """Print `text` on standard output, on rank 0 only."""
    if is_main_process():
        print(text)


def print_result(result: Any, format_text: Callable[[Any], str], as_json: bool) -> None:
    """Print `result` as JSON if `as_json` is set, and otherwise as formatted by `format_text`."""
    print_output(json.dumps(result, indent=2) if as_json else format_text(result))


def escape_value(value: object) -> str:
    """Return `value`, such as a label or a path, as text without terminal control characters."""
    return escape_control_characters(str(value))


def format_table(rows: Sequence[Sequence[object]]) -> str:
    """Return `rows` as aligned columns: the first left-aligned, and the others right-aligned."""
    cells = [[f"{cell:.2f}" if isinstance(cell, float) else escape_value(cell) for cell in row] for row in rows]
    name_width, *value_widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    lines = ("  ".join([name.ljust(name_width), *map(str.rjust, values, value_widths)]) for name, *values in cells)
    return "\n".join(lines)


def format_scores(scores_by_name: Mapping[str, JsonObject]) -> str:
    """Return a table with a row for each entry of `scores_by_name`, followed by the distinct query counts."""
    rows: list[list[object]] = [["", *SCORE_NAMES.values(), "mAP, 95%"]]
    for name, scores in scores_by_name.items():
        lower, upper = scores["intervals"]["mAP"]
        rows.append([name, *(scores[key] for key in SCORE_NAMES), f"{lower:.1f} to {upper:.1f}"])
    distinct_count_sentences = dict.fromkeys(
        f"{scores['queries_scored']} queries scored, {scores['queries_skipped']} skipped for lack of a match."
        for scores in scores_by_name.values()
    )
    return f"{format_table(rows)}\n{' '.join(distinct_count_sentences)}"


def format_evaluation(scores: JsonObject, row_name: str) -> str:
    """Return the output of `reid evaluate`: `scores` in a row called `row_name`, and the table of camera pairs."""
    scores_by_name = {row_name: scores}
    if "centred" in scores:
        scores_by_name[f"{row_name}, cameras centred"] = scores["centred"]
    text = format_scores(scores_by_name)
    if not (camera_table := scores["cameras"]):
        return text
    match_cameras = get_camera_columns(camera_table)
    rows = [["", *match_cameras]]
    for query_camera in sort_naturally(set(camera_table)):
        rows.append([query_camera, *(camera_table[query_camera].get(camera, "-") for camera in match_cameras)])
    return f"{text}\n\nmAP by the camera of the query (rows) and of its matches:\n{format_table(rows)}"


def format_run_results(results: JsonObject, run_directory: Path) -> str:
    """Return the scores and the verdict in `results`, and the paths of the outputs in `run_directory`."""
    from reid.run.directory import read_baseline_name

    paragraphs = []
    if scores_by_name := get_named_scores(results, read_baseline_name(run_directory)):
        paragraphs.append(format_scores(scores_by_name))
    if verdict := results.get("verdict"):
        before, after = verdict["before"], verdict["after"]
        rows = [[name, before[key], after[key]] for key, name in DIAGNOSTIC_NAMES.items() if after[key] is not None]
        paragraphs.append(format_table([["", "Before", "After"], *rows]))
        paragraphs.append("\n".join([f"Verdict without labels: {verdict['outcome']}.", *verdict["reasons"]]))
    model_path, report_path = run_directory / "model.safetensors", run_directory / "report.html"
    paragraphs.append(f"Model: {escape_value(model_path)}\nReport: {escape_value(report_path)}")
    return "\n\n".join(paragraphs)


def format_policy(policy: "Policy", run_directory: Path) -> str:
    """Return a line for each sub-policy of `policy`, and the path of its file in `run_directory`."""
    return "\n".join([*map(str, policy.sub_policies), "", f"Policy: {escape_value(run_directory / 'policy.json')}"])


def format_dataset_counts(summary: JsonObject) -> str:
    """Return the counts per split, the description and the problems in the data set `summary`."""
    rows = [[split, *summary[split].values()] for split in ("train", "query", "gallery")]
    lines = [format_table([["", "Images", "Identities", "Cameras"], *rows]), ""]
    lines.append(f"Read: {escape_value(summary['description'])}")
    if summary["tracks"]:
        lines.append(f"Tracks: {summary['tracks']}")
    if time_range := summary["time_range"]:
        lines.append("Times: {:.3f} s to {:.3f} s".format(*time_range))
    lines += [f"Problem: {escape_value(problem)}" for problem in summary["problems"]] or ["No problems found."]
    return "\n".join(lines)


def format_inspection(summary: JsonObject) -> str:
    """Return the output of `reid inspect`: the histograms in the data set `summary`, followed by its counts."""
    histograms = (
        f"{split}: {name.replace('_', ' ')}\n{_format_histogram(count_by_bin)}"
        for split, histogram_by_name in summary["histograms"].items()
        for name, count_by_bin in histogram_by_name.items()
        if count_by_bin
    )
    return "\n\n".join([*histograms, format_dataset_counts(summary)])


def _format_histogram(count_by_bin: Mapping[str, int]) -> str:
    """Return a line with a bar for each of the first MAX_BAR_COUNT bins of `count_by_bin`."""
    visible_bins = list(count_by_bin.items())[:MAX_BAR_COUNT]
    max_count = max(count_by_bin.values())
    labels = format_table([[f"  {name}", count] for name, count in visible_bins]).split("\n")
    bars = ["#" * round(MAX_BAR_WIDTH * count / max_count) for _, count in visible_bins]
    lines = [f"{label} {bar}" for label, bar in zip(labels, bars, strict=True)]
    if omitted_count := len(count_by_bin) - len(visible_bins):
        lines.append(f"  and {omitted_count} more")
    return "\n".join(lines)


def format_matches(results: Sequence[JsonObject]) -> str:
    """Return a paragraph for each of the query `results`: the query's name, and a line per match."""
    paragraphs = []
    for result in results:
        match_lines = [_format_match(rank, match) for rank, match in enumerate(result["matches"], 1)]
        paragraphs.append("\n".join([escape_value(result["query"]), *(match_lines or ["   no match"])]))
    return "\n\n".join(paragraphs)


def _format_match(rank: int, match: JsonObject) -> str:
    centred_suffix = f" (centred {match['centred_similarity']:.3f})" if "centred_similarity" in match else ""
    labels = "".join(f"  {key} {match[key]}" for key in ("id", "camera") if match[key])
    return escape_value(f"{rank:4}  {match['similarity']:.3f}{centred_suffix}  {match['path']}{labels}")


def format_matches_as_csv(results: Sequence[JsonObject]) -> str:
    """Return CSV with a row per match in `results`. A query without a match has one row with only its name."""
    records = []
    for result in results:
        query = result["query"]
        match_records = [{"query": query, "rank": rank, **match} for rank, match in enumerate(result["matches"], 1)]
        records += match_records or [{"query": query}]
    columns = ["query", "rank", "path", "id", "camera", "similarity"]
    if any("centred_similarity" in record for record in records):
        columns.append("centred_similarity")
    rows = [[escape_value(record.get(column, "")) for column in columns] for record in records]
    return to_csv([columns, *rows]).rstrip("\n")


def format_threshold(result: JsonObject) -> str:
    """Return the output of `reid threshold`: the threshold in `result`, its interval and its match rates."""
    lines = [
        "Threshold: {:.4f} (95%: {:.4f} to {:.4f})".format(result["threshold"], *result["interval"]),
        f"It passes {100 * result['false_match_rate']:g}% of {result['false_pairs']:,} pairs of different people.",
    ]
    if result["true_pairs"]:
        lines.append(f"It passes {result['true_match_rate']:.1%} of {result['true_pairs']:,} pairs of one person.")
    return "\n".join(lines)

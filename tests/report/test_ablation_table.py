import csv

import numpy as np
import pytest

from reid.config.migrations import migrate_table_rows
from reid.report.ablation_plot import draw_table_plot
from reid.report.ablation_table import SeedResult, format_csv, format_latex, format_markdown, merge_rows, summarize_row
from reid.report.drawing import encode_png


def make_row(name="", settings=None, seed=0, score=1.0):
    return summarize_row(name, settings or {}, {seed: SeedResult(score, 2 * score, None)})


def test_format_markdown_escapes_row_name():
    row = make_row("<img src=x>|[a](b)\n")
    assert format_markdown([row]).splitlines()[2] == r"| &lt;img src=x&gt;&#124;\[a\](b)\\n | 1.0 | 2.0 | 1 |"


def test_latex_csv_and_plot_keep_setting_as_text():
    rows = merge_rows([make_row("", {"a_b": r"=\input{x} $\y$ 5%"}, seed, seed) for seed in (1, 3)], str)
    header, _, line = format_latex(rows).splitlines()[2:5]
    assert header == r"a\_b & mAP & Rank-1 & Seeds \\"
    assert line == r"=\textbackslash{}input\{x\} \$\textbackslash{}y\$ 5\% & 2.0 $\pm$ 1.4 & 4.0 $\pm$ 2.8 & 2 \\"
    (record,) = csv.DictReader(format_csv(rows).splitlines())
    assert record["a_b"].startswith("'=") and float(record["mAP_std"]) == 2**0.5 and record["seed_count"] == "2"
    assert encode_png(draw_table_plot(rows))  # matplotlib would refuse `\y` as mathematics


def test_merge_rows_is_independent_of_order_and_repetition_of_seeds(rng):
    scores = rng.uniform(0, 100, 6)
    rows = [make_row("row", seed=seed, score=score) for seed, score in enumerate(scores)]
    first_part = merge_rows([rows[index] for index in rng.permutation(6)[:4]], str)
    (merged,) = merge_rows([*first_part, *reversed(rows)], str)
    assert merged["seeds"] == list(range(6)) and merged["mAP"]["values"] == scores.tolist()
    assert [merged["mAP"]["mean"], merged["mAP"]["spread"]] == pytest.approx([scores.mean(), np.std(scores, ddof=1)])


def test_plot_of_merged_sweeps_has_one_sorted_curve_per_key():
    points = [({"a": 3}, 30), ({"a": 1}, 10), ({"b": 5}, 10), ({"b": 7}, 70)]
    rows = merge_rows([make_row("", settings, score=score) for settings, score in points], {"a": 1, "b": 5}.get)
    assert [row["name"] for row in rows] == ["a=3, b=5", "a=1, b=5", "a=1, b=7"]
    map_panels = draw_table_plot(rows).axes[:2]
    assert [[list(line.get_ydata()) for line in axes.lines] for axes in map_panels] == [[[10, 30]], [[10, 70]]]


def test_migrate_table_rows_numbers_seeds_of_released_row():
    summary = {"mean": 2.0, "spread": 2**0.5, "values": [1.0, 3.0]}
    released_row = {"name": "+camera", "seed_count": 2, "mAP": summary, "rank1": summary, "verdicts": ["worse"] * 2}
    rows = merge_rows(migrate_table_rows([released_row], first_seed=2), str)
    assert rows == [released_row | {"settings": {}, "seeds": [2, 3]}]

"""The command that ranks models without labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from reid.cli.command import StrictCommand
from reid.cli.model_options import Device
from reid.cli.options import AsJson, Layout, Pattern
from reid.cli.printing import JsonObject, format_table, print_result
from reid.cli.process import tune_process

app = Typer()


@app.command(cls=StrictCommand)
def compare(
    models: Annotated[list[str], Argument(metavar="MODEL...", help="Model files or names of pretrained models.")],
    data: Annotated[Path, Option("--data", metavar="DATA", help="Crops from your cameras. No labels are needed.")],
    layout: Layout = None,
    pattern: Pattern = None,
    as_json: AsJson = False,
    device: Device = "auto",
) -> None:
    """Rank models on your crops, best first, without labels."""
    tune_process()
    from reid.commands.compare import compare

    print_result(compare(models, data, pattern=pattern, layout=layout, device=device), _format_ranking, as_json)


def _format_ranking(ranking: Sequence[JsonObject]) -> str:
    best, *others = ranking
    rows = [["", "Margin", "Against the first, 90%", ""], [best["model"], best["margin"], "", ""]]
    for row in others:
        lower, upper = row["interval"]
        rows.append([row["model"], row["margin"], f"{lower:+.2f} to {upper:+.2f}", "worse" if upper < 0 else "unclear"])
    return format_table(rows)

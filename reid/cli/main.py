"""The `reid` command. Each subcommand imports what it needs, so that `--help` answers at once."""

import io
import os
import sys
from typing import Annotated

import typer

from reid import __version__
from reid.cli import comparison_commands, run_commands, task_commands, video_commands
from reid.cli.process import log_to_console
from reid.utils.errors import ReidError
from reid.utils.progress import console

app = typer.Typer(
    help=f"Cross-domain person re-identification, version {__version__}.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(run_commands.app)
app.add_typer(task_commands.app)
app.add_typer(video_commands.app)
app.add_typer(comparison_commands.app)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"reid {__version__}")
        raise typer.Exit


@app.callback()
def accept_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if sys.platform == "darwin":  # torch reads this on import; a few augmentations have no MPS kernel
        os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows redirects to a code page that lacks most letters
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    log_to_console()
    try:
        app(prog_name="reid")
    except (ReidError, OSError) as error:
        console.print(f"Error: {error}")
        sys.exit(2)

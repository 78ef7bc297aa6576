"""The command classes: the refusal of repeated options, and execution under torchrun."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperOption

from reid.cli.process import exit_with_resume_advice
from reid.runtime.torchrun import join_torchrun_job
from reid.utils.errors import ReidError
from reid.utils.signals import handle_sigterm


class StrictCommand(TyperCommand):
    """Refuses a repeated option that takes one value, of which the parser would silently keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, parameters = self.make_parser(ctx).parse_args(args=list(args))
        for parameter, count in Counter(parameters).items():
            if count > 1 and isinstance(parameter, TyperOption) and not (parameter.multiple or parameter.is_flag):
                advice = (
                    " To combine data sets, list their images in one manifest." if parameter.metavar == "DATA" else ""
                )
                raise ReidError(f"{' or '.join(parameter.opts)} is given {count} times, and takes one value.{advice}")
        return super().parse_args(ctx, args)


class DistributedCommand(StrictCommand):
    """Under torchrun, the ranks share the work, and only rank 0 prints. SIGTERM ends the command cleanly."""

    def invoke(self, ctx: Any) -> Any:
        with handle_sigterm(exit_with_resume_advice), join_torchrun_job():
            return super().invoke(ctx)

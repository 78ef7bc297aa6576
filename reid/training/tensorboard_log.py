"""The rows of metrics.jsonl as TensorBoard events, if the extra `tensorboard` is installed."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from reid.training.metrics import MetricsRow
from reid.utils.process_group import is_main_process

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

EVENT_FILE_SUFFIX = ".reid"


class TensorBoardLog:
    """One stage's events in `directory`. A tag is a row's key, followed by `/` and the test set for a score."""

    def __init__(self, directory: Path | None) -> None:
        self._directory = directory if is_main_process() and find_spec("tensorboard") else None
        self._writer: SummaryWriter | None = None
        self._written_row_count = 0

    def write(self, history: list[MetricsRow]) -> None:
        """Write the rows that `history` has gained since the last call."""
        if self._directory is None:
            return
        self._writer = self._writer or _open_writer(self._directory)
        for row in history[self._written_row_count :]:
            tag_suffix = f"/{row['test']}" if "test" in row else ""
            for key, value in row.items():
                if key not in ("step", "test"):
                    self._writer.add_scalar(key + tag_suffix, value, row["step"])
        self._written_row_count = len(history)
        self._writer.flush()

    def close(self) -> None:
        if self._writer:
            self._writer.close()


def _open_writer(directory: Path) -> "SummaryWriter":
    """Discard the earlier events, which may lie past the checkpoint. The checkpoint's history is written again."""
    from torch.utils.tensorboard import SummaryWriter

    for path in directory.glob(f"events.*{EVENT_FILE_SUFFIX}"):
        path.unlink()
    # `purge_step` makes a running TensorBoard drop the events that it has already read.
    return SummaryWriter(str(directory), purge_step=0, filename_suffix=EVENT_FILE_SUFFIX)

"""metrics.jsonl: one JSON object per line, each with the name of its stage."""

import json
from pathlib import Path
from typing import Any

from reid.utils.files import make_write_error, read_text
from reid.utils.process_group import is_main_process

# A `step` and one of: the learning rate `rate` and the losses; a round's cluster counts; a `test` set and its scores.
type MetricsRow = dict[str, Any]


def get_losses(row: MetricsRow) -> dict[str, float]:
    """Return the weighted losses in `row`, which has the key `rate`."""
    return {key: value for key, value in row.items() if key not in ("stage", "step", "rate")}


def read_metrics(path: Path) -> list[MetricsRow]:
    """Return the rows of `path`. A last line without a newline is an interrupted write, and is ignored."""
    return [json.loads(line) for line in read_text(path).split("\n")[:-1]] if path.exists() else []


def write_metrics(path: Path, stage_name: str, history: list[MetricsRow]) -> None:
    """Replace the rows of `stage_name` by `history`, so that steps repeated after a resume appear once.

    The file is changed in place from its first outdated line, since Windows cannot replace a file that is open.
    """
    if not is_main_process():
        return
    rows = [row for row in read_metrics(path) if row["stage"] != stage_name]
    rows += [{"stage": stage_name, **row} for row in history]
    content = "".join(json.dumps(row) + "\n" for row in rows).encode()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        stored_content = path.read_bytes() if path.exists() else b""
        common_length = len(stored_content)
        while not content.startswith(stored_content[:common_length]):
            common_length = stored_content.rfind(b"\n", 0, common_length - 1) + 1
        with path.open("ab") as stream:
            stream.truncate(common_length)
            stream.write(content[common_length:])
    except OSError as error:
        raise make_write_error(path, error) from None

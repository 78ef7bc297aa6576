"""Writing of a `CropTable` as a CSV manifest."""

import math
import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from reid.data.crop_table import CropTable
from reid.data.tables import to_csv
from reid.utils.errors import ReidError
from reid.utils.files import write_text
from reid.utils.text import CONTROL_CHARACTER


def write_manifest(crops: CropTable, path: Path) -> None:
    """Write `crops` as a CSV manifest at `path`, with image paths relative to it.

    Raise ReidError if `path` exists with different content.
    """
    text = format_manifest(crops, path.parent)
    if path.exists() and (not path.is_file() or path.read_bytes() != text.encode()):
        raise ReidError(f"{path} exists with different content. Remove it, or choose another --out.")
    write_text(path, text)


def format_manifest(crops: CropTable, directory: Path) -> str:
    """Return `crops` as the text of a CSV manifest in `directory`."""
    paths = _list_relative_paths(crops.paths, directory.resolve())
    columns: dict[str, Any] = {"path": paths, "id": crops.ids, "camera": crops.cameras, "split": crops.splits}
    if any(crops.tracks):
        columns["track"] = crops.tracks
    for name, values in columns.items():
        for text in values:
            # The manifest reader strips whitespace from a path, and reads a backslash as a directory separator.
            is_altered_by_reader = name == "path" and (text != text.strip() or "\\" in text)
            if CONTROL_CHARACTER.search(text) or is_altered_by_reader:
                raise ReidError(
                    f"A manifest cannot store the {name} '{text}': it is not UTF-8, or has a control character, a "
                    "backslash or a leading space. Rename it."
                )
    if not np.isnan(crops.times).all():
        columns["time"] = ["" if math.isnan(seconds) else seconds for seconds in crops.times.tolist()]
    header, rows = list(columns), zip(*columns.values(), strict=True)
    return to_csv([header, *rows])


def _list_relative_paths(image_paths: Iterable[str], directory: Path) -> list[str]:
    """Return `image_paths` relative to `directory`. The prefix is computed once for each parent directory."""

    @cache
    def get_prefix(parent: str) -> str:
        relative_parent = _get_relative_path(Path(parent), directory)
        return "" if relative_parent == "." else f"{relative_parent.rstrip('/')}/"

    return [get_prefix(parent) + name for parent, name in map(os.path.split, image_paths)]


def _get_relative_path(path: Path, directory: Path) -> str:
    """Return `path` relative to `directory` in POSIX form, or absolute if it is on another Windows drive."""
    return (Path(os.path.relpath(path, directory)) if path.drive == directory.drive else path).as_posix()

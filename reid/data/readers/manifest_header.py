"""Detection of a manifest's header line, separator and columns."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from reid.data.readers.synonyms import FIELD_SYNONYMS, normalize_field_name
from reid.utils.errors import ReidError

FIELDS = ("path", "id", "camera", "split", "track", "time")
SEPARATORS = ",;\t|"
MAX_HEADER_LINE_NUMBER = 20
MAX_HEADER_LENGTH = 10_000
# A column whose name has one of these words probably holds the field, but is too ambiguous to be read as it.
FIELD_HINTS = {
    "id": {"label", "labels", "identity", "identities", "pid", "ids"},
    "camera": {"camera", "cameras", "cam", "camid"},
    "split": {"split", "splits", "subset"},
    "track": {"tracks", "tracklets"},
    "time": {"timestamp"},
}
MIN_NAME_SIMILARITY = {"id": 0.7, "camera": 0.7, "split": 0.7, "track": 0.85, "time": 0.85}


@dataclass(frozen=True)
class Header:
    """A manifest's header: its position, separator, column names, and the column index of each field."""

    line_number: int  # counted from 1
    separator: str
    names: list[str]
    column_by_field: dict[str, int]

    @property
    def ignored_columns(self) -> list[int]:
        return [index for index, name in enumerate(self.names) if name and index not in self.column_by_field.values()]


def find_header(lines: Sequence[str], path: Path) -> Header:
    """Return the header among the leading `lines` of the manifest at `path`. Title lines may precede it.

    Of the lines and separators that give a column `path`, the one with the most known fields is selected. Ties are
    broken by the earlier line, and then by the larger number of cells.
    """
    candidates = []
    for line_number, line in enumerate(lines[:MAX_HEADER_LINE_NUMBER], 1):
        for separator in SEPARATORS:
            cells = next(csv.reader([line[:MAX_HEADER_LENGTH]], delimiter=separator, skipinitialspace=True), [])
            fields = {FIELD_SYNONYMS.get(normalize_field_name(cell)) for cell in cells} - {None}
            if "path" in fields:
                priority = len(fields), -line_number, len(cells)
                candidates.append((priority, line_number, separator, [cell.strip() for cell in cells]))
    if not candidates:
        raise ReidError(
            f"{path} has no header with a column 'path'. Begin it with a line such as: path,id,camera,split"
        )
    _, line_number, separator, names = max(candidates, key=lambda candidate: candidate[0])
    header = Header(line_number, separator, names, _assign_columns(names, path))
    _check_ignored_names(header, path)
    return header


def _assign_columns(names: list[str], path: Path) -> dict[str, int]:
    """Return the index into `names` of each field that is present. An exact name takes precedence over a synonym."""
    column_by_field = {}
    for field in FIELDS:
        exact_columns = [index for index, name in enumerate(names) if name.casefold() == field]
        columns = exact_columns or [
            index for index, name in enumerate(names) if FIELD_SYNONYMS.get(normalize_field_name(name)) == field
        ]
        if len(columns) > 1:
            raise ReidError(
                f"{path} has two columns for '{field}': '{names[columns[0]]}' and '{names[columns[1]]}'. Name exactly "
                f"one of them '{field}'."
            )
        if columns:
            column_by_field[field] = columns[0]
    return column_by_field


def _check_ignored_names(header: Header, path: Path) -> None:
    """Raise ReidError if the name of an ignored column resembles a field that `header` does not have."""
    for name in (header.names[column] for column in header.ignored_columns):
        words = set(re.findall(r"[a-z]+", name.casefold()))
        for field, hints in FIELD_HINTS.items():
            is_similar = words & hints or get_close_matches(name.casefold(), [field], cutoff=MIN_NAME_SIMILARITY[field])
            if is_similar and field not in header.column_by_field:
                raise ReidError(f"{path} has a column '{name}' but none named '{field}'. Rename or remove it.")

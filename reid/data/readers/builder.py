"""The accumulator through which every reader produces a `Dataset`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reid.data.crop_table import SPLITS, CropTable
from reid.data.dataset import Dataset
from reid.data.readers.listing import ImageFile
from reid.data.timestamps import TimeFormatError, parse_times
from reid.utils.errors import ReidError, format_truncated_list
from reid.utils.text import format_count

VALIDATION_SPLIT = "val"
SPLIT_ALIASES = {
    **dict.fromkeys(["", "train", "training", "bounding_box_train", "image_train"], "train"),
    **dict.fromkeys(["query", "queries", "probe", "image_query"], "query"),
    **dict.fromkeys(["gallery", "bounding_box_test", "image_test"], "gallery"),
    **dict.fromkeys(["test", "testing"], "test"),
    **dict.fromkeys(["val", "valid", "validation"], VALIDATION_SPLIT),
}
IN_VALIDATION_SPLIT = "in a validation split"


class Row(NamedTuple):
    """One image with its labels as unparsed text, in which "" is unknown."""

    path: str
    split: str = ""  # a key of SPLIT_ALIASES, in any letter case
    id: str = ""
    camera: str = ""
    track: str = ""
    time: str = ""
    is_distractor: bool = False
    line_number: int = 0  # in a manifest, from 1; 0 for other readers


class DatasetBuilder:
    """Collects a reader's labelled rows, skipped images, warnings and description of the data at `location`."""

    def __init__(self, location: Path) -> None:
        self.location = location
        self.rows: list[Row] = []
        self.skipped: dict[str, list[str]] = defaultdict(list)
        self.interpretation: list[str] = []
        self.warnings: list[str] = []
        self.may_use_decimal_comma = False

    def skip_files(self, files: Sequence[ImageFile], reason: str, advice: str = "") -> None:
        """Record `files` as skipped for `reason`. If `advice` is given, also add a warning that includes it."""
        if files:
            self.skipped[reason] += [file.path for file in files]
        if files and advice:
            names = format_truncated_list(file.relative_path for file in files)
            self.warnings.append(f"{format_count(len(files), 'image')} left out: {reason}. {advice}: {names}.")

    def describe_directories(self, names: Iterable[str], field_plural: str) -> None:
        """Record in the description that the directories `names` were read as `field_plural`, such as "cameras"."""
        sorted_names = sorted(set(names))
        count_text = format_count(len(sorted_names), "directory", "directories")
        self.interpretation.append(f"{count_text} read as {field_plural}: {format_truncated_list(sorted_names, 5)}")

    def build(self) -> Dataset:
        """Return the data set, with its rows in the order of SPLITS and the validation split skipped."""
        rows_by_split = self._group_by_split()
        if validation_rows := rows_by_split.pop(VALIDATION_SPLIT, None):
            self.skipped[IN_VALIDATION_SPLIT] += [row.path for row in validation_rows]
        if "test" in rows_by_split:
            self.interpretation.append("test images are scored against each other")
        rows = [row for split in SPLITS for row in rows_by_split.get(split, ())]
        crops = CropTable.from_columns(
            [row.path for row in rows],
            ids=[row.id for row in rows],
            cameras=[row.camera for row in rows],
            splits=[split for split in SPLITS for _ in rows_by_split.get(split, ())],
            tracks=[row.track for row in rows],
            times=self._parse_times(rows),
            is_distractor=[row.is_distractor for row in rows],
        )
        return Dataset(
            self.location, crops, dict(self.skipped), list(dict.fromkeys(self.interpretation)), self.warnings
        )

    def _group_by_split(self) -> dict[str, list[Row]]:
        """Return the rows by canonical split name. If there is a split `query`, `test` is merged into `gallery`."""
        rows_by_split: dict[str, list[Row]] = defaultdict(list)
        for row in self.rows:
            if (split := SPLIT_ALIASES.get(row.split.lower())) is None:
                raise self._make_error(row, f"the split '{row.split}' must be train, query, gallery, test or val.")
            rows_by_split[split].append(row)
        if "test" in rows_by_split and "query" in rows_by_split:
            rows_by_split["gallery"] += rows_by_split.pop("test")
        elif "test" in rows_by_split and "gallery" in rows_by_split:
            message = "there are splits test and gallery but no query. Rename test to query or to gallery."
            raise self._make_error(rows_by_split["test"][0], message)
        return rows_by_split

    def _parse_times(self, rows: list[Row]) -> np.ndarray:
        """Return the times (N,) of `rows` in seconds. Raise a ReidError that locates an invalid one."""
        try:
            return parse_times([row.time for row in rows], may_use_decimal_comma=self.may_use_decimal_comma)
        except TimeFormatError as error:
            raise self._make_error(next(row for row in rows if row.time == error.text), str(error)) from None

    def _make_error(self, row: Row, message: str) -> ReidError:
        """Return an error with `message`, prefixed by the manifest line or the image path of `row`."""
        return ReidError(
            f"{self.location}, line {row.line_number}: {message}" if row.line_number else f"{row.path}: {message}"
        )

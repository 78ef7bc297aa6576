"""The per-crop columns of a data set."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

# Rows of the split `test` are scored against each other: each is both a query and a gallery image.
SPLITS = ("train", "query", "gallery", "test")
COLUMN_DEFAULTS = {"splits": "train", "times": np.nan, "is_distractor": False}
COLUMN_DTYPES = {"times": np.float64, "is_distractor": np.bool_}

type RowSelector = np.ndarray | slice | list[int]


@dataclass(frozen=True, eq=False)
class CropTable:
    """Columns (N,) that are subset and reordered as a unit. Text columns are object arrays, in which "" is unknown."""

    paths: np.ndarray  # absolute, with symbolic links resolved in the directory part
    ids: np.ndarray
    cameras: np.ndarray
    splits: np.ndarray
    tracks: np.ndarray  # unique within a camera
    times: np.ndarray  # in seconds, from the Unix epoch if they were dates; NaN is unknown
    hashes: np.ndarray  # the file's SHA-256 in hexadecimal, once computed
    is_distractor: np.ndarray  # marked by a benchmark as matching no query

    @classmethod
    def from_columns(cls, paths: Sequence[str] | np.ndarray, **columns: Any) -> Self:
        """Return a table of `paths` and `columns`. A scalar is broadcast, and an omitted column gets its default."""
        defaults = {field.name: COLUMN_DEFAULTS.get(field.name, "") for field in fields(cls)}
        values_by_name = defaults | columns | {"paths": paths}
        return cls(**{name: _make_column(name, values, len(paths)) for name, values in values_by_name.items()})

    @classmethod
    def concatenate(cls, tables: Iterable[Self]) -> Self:
        """Return one table with the rows of all `tables`, in order."""
        columns = zip(*(vars(table).values() for table in tables), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, rows: RowSelector) -> Self:
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    def with_columns(self, **columns: Any) -> Self:
        """Return a copy in which `columns` replace the columns of the same names. A scalar is broadcast."""
        return replace(self, **{name: _make_column(name, values, len(self)) for name, values in columns.items()})

    def get_split_mask(self, *split_names: str) -> np.ndarray:
        """Return a mask (N,) of the rows whose split is in `split_names`."""
        return np.logical_or.reduce([self.splits == name for name in split_names])

    def select_splits(self, *split_names: str) -> Self:
        """Return the rows whose split is in `split_names`."""
        return self[self.get_split_mask(*split_names)]

    @property
    def query_mask(self) -> np.ndarray:
        return self.get_split_mask("query", "test")

    @property
    def gallery_mask(self) -> np.ndarray:
        return self.get_split_mask("gallery", "test")

    @property
    def has_test_labels(self) -> bool:
        return any(self.ids[self.query_mask]) and any(self.ids[self.gallery_mask])

    def get_searchable_mask(self) -> np.ndarray:
        """Return a mask (N,) of the rows that an index stores: the gallery if there is one, and otherwise all rows."""
        mask = self.gallery_mask
        return mask if mask.any() else ~mask


def _make_column(name: str, values: Any, row_count: int) -> np.ndarray:
    """Return `values` as an array (row_count,) with the dtype of the column `name`."""
    column: np.ndarray = np.empty(row_count, dtype=COLUMN_DTYPES.get(name, object))
    column[:] = values
    return column

"""The features of a set of crops, as `reid embed` returns and stores them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from reid.data.crop_table import CropTable, RowSelector
from reid.evaluation.array_files import read_arrays
from reid.utils.errors import ReidError
from reid.utils.files import StrPath, check_output_file, make_header, write_with

TEXT_COLUMNS = ("paths", "ids", "cameras", "splits", "tracks")


@dataclass(frozen=True)
class Embeddings:
    """The features of a set of crops. Each array of an embeddings file is an attribute of the same name."""

    features: np.ndarray  # (N, D) float32 with unit rows
    crops: CropTable
    model: str  # the fingerprint of the model that computed the features
    norms: np.ndarray  # (N,): each feature's L2 norm before normalisation
    origin: str = ""  # the resolved location of the data set

    @classmethod
    def from_raw_features(cls, features: np.ndarray, crops: CropTable, model: str = "", origin: str = "") -> Self:
        """Return the embeddings of `crops`, after normalising their `features` (N, D) in place."""
        norms = compute_row_norms(features)
        features /= norms.clip(min=1e-12)[:, None]
        return cls(features, crops, model, norms, origin)

    def __getitem__(self, rows: RowSelector) -> Self:
        return replace(self, features=self.features[rows], crops=self.crops[rows], norms=self.norms[rows])

    def select_rows(self, mask: np.ndarray) -> Self:
        """Return the rows in `mask`. If they are consecutive, the result is a view and no feature is copied."""
        rows = np.flatnonzero(mask)
        is_consecutive = len(rows) and rows[-1] - rows[0] + 1 == len(rows)
        return self[slice(rows[0], rows[-1] + 1) if is_consecutive else rows]

    @property
    def paths(self) -> np.ndarray:
        return self.crops.paths.astype(str)

    @property
    def ids(self) -> np.ndarray:
        return self.crops.ids.astype(str)

    @property
    def cameras(self) -> np.ndarray:
        return self.crops.cameras.astype(str)

    @property
    def splits(self) -> np.ndarray:
        return self.crops.splits.astype(str)

    @property
    def tracks(self) -> np.ndarray:
        return self.crops.tracks.astype(str)

    @property
    def times(self) -> np.ndarray:
        return self.crops.times

    @property
    def hashes(self) -> np.ndarray:
        return self.crops.hashes.astype(bytes)

    def save(self, path: StrPath) -> None:
        """Write the .npz file `path`. An existing file is replaced only if it is an embeddings file."""
        check_embeddings_output(Path(path))
        array_names = ("features", "norms", *TEXT_COLUMNS, "times", "hashes", "model", "origin")
        arrays = {name: getattr(self, name) for name in array_names}
        write_with(Path(path), lambda stream: np.savez(stream, **make_header("embeddings"), **arrays))


def compute_row_norms(features: np.ndarray) -> np.ndarray:
    """Return the L2 norms (N,) of `features` (N, D), without the temporary copy that `np.linalg.norm` makes."""
    return np.sqrt(np.einsum("ij,ij->i", features, features))


def check_embeddings_output(path: Path, inputs: Iterable[StrPath] = ()) -> None:
    """Raise an error if `path` lacks the suffix .npz, is one of `inputs`, or is an existing file of another type."""
    check_output_file(path, ".npz", _is_embeddings_file, inputs)


def _is_embeddings_file(path: Path) -> bool:
    try:
        return str(read_arrays(path, ["format"]).get("format")) == make_header("embeddings")["format"]
    except ReidError:
        return False

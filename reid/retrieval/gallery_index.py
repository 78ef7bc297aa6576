"""The in-memory content of an index: searchable unit features and their labels, without a model."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from reid.data.crop_table import CropTable
from reid.data.labels import encode_labels
from reid.evaluation.embeddings import Embeddings
from reid.retrieval.vectors import ExactVectors, SearchResult, Vectors, build_vectors
from reid.utils.errors import ReidError

TEXT_FIELDS = ("paths", "ids", "cameras", "tracks", "hashes")


@dataclass
class GalleryIndex:
    """The entries of a gallery. Row i of `vectors` and of `items` describe the same image."""

    fingerprint: str  # of the model that computed the features
    vectors: Vectors
    # A structured array (N,) with TEXT_FIELDS in UTF-8, `times`, and `origins` as indices into `origin_names`. Unlike
    # a CropTable, it can be memory-mapped.
    items: np.ndarray
    origin_names: list[str] = field(default_factory=list)  # the locations of the data sets that were added
    camera_sums: dict[str, np.ndarray] = field(default_factory=dict)  # (D + 1,): feature sum, then image count
    generation: int = 0  # the number in the names of the stored files

    @classmethod
    def create_empty(cls, fingerprint: str, feature_dim: int) -> Self:
        """Return an index without entries, for features of size `feature_dim` from the model with `fingerprint`."""
        vectors = ExactVectors(np.empty((0, feature_dim), dtype=np.float32))
        return cls(fingerprint, vectors, _encode_items(CropTable.from_columns([]), np.empty(0)))

    @classmethod
    def from_embeddings(cls, embeddings: Embeddings) -> Self:
        """Return an index with one entry for each row of `embeddings`."""
        gallery_index = cls.create_empty(embeddings.model, embeddings.features.shape[1])
        origins = np.full(len(embeddings.crops), embeddings.origin, dtype=object)
        gallery_index.replace_rows(np.empty(0, dtype=bool), embeddings.features, embeddings.crops, origins)
        return gallery_index

    def __len__(self) -> int:
        return len(self.items)

    @property
    def is_exact(self) -> bool:
        return isinstance(self.vectors, ExactVectors)

    @property
    def feature_dim(self) -> int:
        return self.vectors.shape[1]

    def check_fingerprint(self, fingerprint: str) -> None:
        """Raise an error unless the model with `fingerprint` computed the stored features."""
        if fingerprint != self.fingerprint:
            raise ReidError(
                f"The index was made with another model ({self.fingerprint}, not {fingerprint}), and features of "
                "different models cannot be compared. Use that model, or make a new index."
            )

    def check_feature_dim(self, features: np.ndarray) -> None:
        """Raise an error unless `features` (N, D) have the dimension of the stored features."""
        if features.shape[1] != self.feature_dim:
            raise ReidError(
                f"The features have {features.shape[1]} columns, and those in the index {self.feature_dim}."
            )

    def search(self, queries: np.ndarray, count: int) -> SearchResult:
        """Return the similarities and rows of the up to `count` nearest entries of each unit row of `queries`."""
        self.check_feature_dim(queries)
        return self.vectors.search(queries, min(count, len(self)))

    def get_crops(self, rows: np.ndarray | slice = slice(None)) -> CropTable:
        """Return the paths and labels of `rows`; by default, of all entries."""
        text_columns = {name: self.get_text_column(name, rows) for name in TEXT_FIELDS}
        return CropTable.from_columns(**text_columns, splits="gallery", times=self.items["times"][rows])

    def get_paths(self) -> list[str]:
        """Return the path, or name, of each entry."""
        return self.get_text_column("paths")

    def get_text_column(self, name: str, rows: np.ndarray | slice = slice(None)) -> list[str]:
        """Return the field `name`, one of TEXT_FIELDS, of `rows`; by default, of all entries."""
        return [text.decode(errors="surrogateescape") for text in self.items[name][rows].tolist()]

    def get_origins(self) -> np.ndarray:
        """Return the location (N,) of the data set that each entry came from, or "" where it is unknown."""
        return np.array(self.origin_names, dtype=object)[self.items["origins"]]

    def replace_rows(
        self, is_kept: np.ndarray, new_features: np.ndarray, crops: CropTable, origins: np.ndarray
    ) -> None:
        """Keep the features in the mask `is_kept` and append `new_features`. `crops` and `origins` label the result.

        After a removal, an approximate index is retrained, since its centroids are averages of the old features.
        """
        self.check_feature_dim(new_features)
        if not is_kept.all():
            kept_rows = np.flatnonzero(is_kept)
            self.vectors = build_vectors(np.concatenate([self.vectors.get_rows(kept_rows), new_features]))
        elif len(new_features):
            self.vectors = self.vectors.append(new_features)
        self.items = _encode_items(crops, encode_labels(origins))
        self.origin_names = list(dict.fromkeys(origins))
        self.camera_sums = _sum_by_camera(self.vectors, crops.cameras)


def _encode_items(crops: CropTable, origin_indices: np.ndarray) -> np.ndarray:
    """Return `crops` and their `origin_indices` as the structured array of `GalleryIndex.items`."""
    columns = {
        name: np.array([text.encode(errors="surrogateescape") for text in getattr(crops, name)], dtype=bytes)
        for name in TEXT_FIELDS
    }
    columns |= {"times": crops.times, "origins": origin_indices.astype(np.int32)}
    items = np.empty(len(crops), dtype=[(name, column.dtype) for name, column in columns.items()])
    for name, column in columns.items():
        items[name] = column
    return items


def _sum_by_camera(vectors: Vectors, cameras: np.ndarray) -> dict[str, np.ndarray]:
    """Return, for each known camera in `cameras` (N,), the sum of its `vectors` and then their count, as (D + 1,)."""
    if not any(cameras):
        return {}
    camera_names, camera_codes = list(dict.fromkeys(cameras)), encode_labels(cameras)
    sums = np.zeros((len(camera_names), vectors.shape[1] + 1))
    sums[:, -1] = np.bincount(camera_codes)
    start = 0
    for block in vectors.iter_blocks():
        block_codes = camera_codes[start : start + len(block)]
        for code in np.unique(block_codes):
            sums[code, :-1] += block[block_codes == code].sum(0, dtype=float)
        start += len(block)
    return {name: row for name, row in zip(camera_names, sums, strict=True) if name}

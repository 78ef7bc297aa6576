"""The features of a gallery: searched exactly up to MAX_EXACT_COUNT rows, and through an approximate index above."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, Self

import numpy as np

from reid.neighbours.faiss_loader import import_faiss
from reid.neighbours.index import INITIAL_PROBE_COUNT, build_index, search_index, tune_probe_count

MAX_EXACT_COUNT = 50_000
REBUILD_GROWTH_FACTOR = 2
TUNED_RESULT_COUNTS = (10, 100)
ROWS_PER_BLOCK = 32_768

type SearchResult = tuple[np.ndarray, np.ndarray]  # cosine similarities and rows (Q, count), best first
type Vectors = ExactVectors | ApproximateVectors


@dataclass
class ExactVectors:
    """Unit `features` (N, D), searched by brute force."""

    SUFFIX: ClassVar = ".npy"
    features: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.features.shape

    def get_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.features[rows]

    def iter_blocks(self) -> Iterator[np.ndarray]:
        return (self.features[start : start + ROWS_PER_BLOCK] for start in range(0, len(self.features), ROWS_PER_BLOCK))

    def search(self, queries: np.ndarray, count: int) -> SearchResult:
        """Return the `count` nearest rows of each of `queries`."""
        return _search_blocks_exactly(self.iter_blocks(), queries, count)

    def append(self, features: np.ndarray) -> Vectors:
        """Return new vectors that end with `features`; approximate ones if the row_count exceeds MAX_EXACT_COUNT."""
        return build_vectors(np.concatenate([self.features, features]) if len(self.features) else features)

    def write(self, stream: BinaryIO) -> None:
        np.save(stream, self.features)

    def get_header_fields(self) -> dict[str, Any]:
        return {}


@dataclass
class ApproximateVectors:
    """Unit features in a faiss inverted-file `index`."""

    SUFFIX: ClassVar = ".faiss"
    index: Any
    probe_counts: dict[int, int]  # the number of lists to search, by the result count that it was tuned for
    tuned_size: int  # the row count when the index was trained
    mapped_file: np.ndarray | None = None  # keeps alive the memory that `index` points into

    @classmethod
    def build(cls, features: np.ndarray) -> Self:
        """Return trained and tuned vectors that contain the unit `features` (N, D)."""
        index = build_index(features)
        probe_counts, probe_count = {}, INITIAL_PROBE_COUNT
        for count in TUNED_RESULT_COUNTS:
            probe_count = probe_counts[count] = tune_probe_count(index, features, count, probe_count)
        return cls(index, probe_counts, len(features))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.ntotal, self.index.d

    def get_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.index.reconstruct_batch(rows)

    def iter_blocks(self) -> Iterator[np.ndarray]:
        row_count = self.index.ntotal
        return (
            self.index.reconstruct_n(start, min(ROWS_PER_BLOCK, row_count - start))
            for start in range(0, row_count, ROWS_PER_BLOCK)
        )

    def search(self, queries: np.ndarray, count: int) -> SearchResult:
        """Return the `count` nearest rows of each of `queries`.

        Recall decreases as `count` increases, so above the largest tuned count every vector is scanned.
        """
        for tuned_count, probe_count in sorted(self.probe_counts.items()):
            if count <= tuned_count + 1:  # tuning retrieved one more row, the query itself
                return search_index(self.index, queries, count, probe_count)
        return _search_blocks_exactly(self.iter_blocks(), queries, count)

    def append(self, features: np.ndarray) -> Vectors:
        """Add `features` in place and return self or, above REBUILD_GROWTH_FACTOR, return retrained vectors."""
        if self.index.ntotal + len(features) > REBUILD_GROWTH_FACTOR * self.tuned_size:
            return self.build(np.concatenate([self.index.reconstruct_n(), features]))
        self.index.add(features)
        return self

    def write(self, stream: BinaryIO) -> None:
        faiss = import_faiss()
        faiss.write_index(self.index, faiss.PyCallbackIOWriter(stream.write))

    def get_header_fields(self) -> dict[str, Any]:
        return {"built_at": self.tuned_size, "probe_counts": self.probe_counts}


def build_vectors(features: np.ndarray) -> Vectors:
    """Return exact or approximate vectors for the unit `features` (N, D), depending on N."""
    return ExactVectors(features) if len(features) <= MAX_EXACT_COUNT else ApproximateVectors.build(features)


def read_vectors(file_stem: Path, header: Mapping[str, Any], *, mapped: bool) -> Vectors:
    """Return the vectors that the index `header` describes, from the path `file_stem` plus their suffix.

    With `mapped`, the file is memory-mapped. Python opens it, since faiss cannot open a non-ASCII path on Windows.
    """
    if "probe_counts" not in header:
        return ExactVectors(np.load(file_stem.with_suffix(ExactVectors.SUFFIX), mmap_mode="r" if mapped else None))
    path = file_stem.with_suffix(ApproximateVectors.SUFFIX)
    probe_counts = {int(count): probe_count for count, probe_count in header["probe_counts"].items()}
    if mapped:
        content = map_file(path)
        return ApproximateVectors(_view_faiss_index(content), probe_counts, header["built_at"], content)
    faiss = import_faiss()
    with path.open("rb") as stream:
        index = faiss.read_index(faiss.PyCallbackIOReader(stream.read))
    return ApproximateVectors(index, probe_counts, header["built_at"])


def map_file(path: Path) -> np.ndarray:
    """Return the bytes of `path` as a read-only memory map of uint8."""
    return np.memmap(path, dtype=np.uint8, mode="r")


def read_probe_count(content: np.ndarray) -> int:
    """Return the default number of lists to probe of the serialised faiss index `content`."""
    index = _view_faiss_index(content)
    return import_faiss().extract_index_ivf(index).nprobe


def _view_faiss_index(content: np.ndarray) -> Any:
    """Return a faiss index that points into the uint8 array `content`, which must outlive it."""
    faiss = import_faiss()
    return faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(content), content.size))


def _search_blocks_exactly(blocks: Iterator[np.ndarray], queries: np.ndarray, count: int) -> SearchResult:
    """Return the `count` nearest rows in `blocks` of each of `queries`. Equal similarities are ordered by row."""
    best_similarities, best_rows = np.empty((len(queries), 0), np.float32), np.empty((len(queries), 0), np.int64)
    start = 0
    for block in blocks:
        # NumPy does not use BLAS for an unaligned array, so an unaligned block of a memory map is copied.
        similarities = queries @ np.require(block, requirements="A").T
        columns = np.argpartition(similarities, -min(count, len(block)), axis=1)[:, -count:]
        best_similarities = np.hstack([best_similarities, np.take_along_axis(similarities, columns, 1)])
        best_rows = np.hstack([best_rows, start + columns])
        order = np.lexsort((best_rows, -best_similarities))[:, :count]
        best_similarities = np.take_along_axis(best_similarities, order, 1)
        best_rows = np.take_along_axis(best_rows, order, 1)
        start += len(block)
    return best_similarities, best_rows

"""A gallery index on disk. Writers hold a lock; readers need none, since each update is a new generation of files."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reid.config.migrations import migrate_index
from reid.retrieval.gallery_index import GalleryIndex
from reid.retrieval.vectors import ApproximateVectors, ExactVectors, Vectors, map_file, read_probe_count, read_vectors
from reid.utils.errors import ReidError, WriteError
from reid.utils.files import make_header, read_json, validate_header, write_json, write_with
from reid.utils.locks import lock_directory

HEADER_FILE = "index.json"
GENERATION_FILE = re.compile(r"(?:vectors|items|cameras)-(?P<generation>\d+)\.(?:faiss|npy|npz)")
PARSING_ERRORS = (RuntimeError, OSError, ValueError, EOFError, LookupError, TypeError, struct.error)


class Revision(NamedTuple):
    """Identifies one saved state of an index directory."""

    generation: int
    # Generations restart at 1 if an index is deleted and rebuilt, so the number alone does not identify a state.
    header: dict[str, Any]
    header_modified_ns: int


def is_index(directory: Path) -> bool:
    """Return whether `directory` is an index of reid. Another program's index.json does not make it one."""
    header_path = directory / HEADER_FILE
    if not header_path.is_file():
        return False
    has_vector_file = any(GENERATION_FILE.fullmatch(path.name) for path in directory.glob("vectors-*"))
    return has_vector_file or b"reid-index" in header_path.read_bytes()


def read_revision(directory: Path) -> Revision | None:
    """Return the current revision of the index in `directory`, or None if it holds no index."""
    if not is_index(directory):
        return None
    modified_ns = (directory / HEADER_FILE).stat().st_mtime_ns
    header = _read_header(directory)
    try:
        return Revision(int(header["generation"]), header, modified_ns)
    except PARSING_ERRORS:
        raise _make_damaged_index_error(directory) from None


@contextmanager
def lock_index_directory(directory: Path) -> Iterator[None]:
    """Wait for exclusive write access to `directory`, which must be an index or be available for a new one."""
    # The index test comes last, since a concurrent writer may turn the directory into an index at any time.
    if directory.exists() and not (_holds_only_first_generation(directory) or is_index(directory)):
        raise ReidError(f"{directory} exists and is not an index. Choose another output directory.")
    with lock_directory(directory, HEADER_FILE, blocking=True):
        yield


@contextmanager
def open_index_for_update(directory: Path) -> Iterator[GalleryIndex | None]:
    """Lock `directory`, and yield the index that it stores, or None if it holds none yet."""
    with lock_index_directory(directory):
        gallery_index = load_index(directory, mapped=False) if is_index(directory) else None
        if gallery_index is not None:
            _delete_other_generations(directory, gallery_index.generation)
        yield gallery_index


def save_index(gallery_index: GalleryIndex, directory: Path) -> None:
    """Write `gallery_index` to `directory` as its next generation, and delete all other generations.

    The header, which names the generation, is written last, so an interruption leaves the stored index unchanged.
    """
    generation, vectors = gallery_index.generation + 1, gallery_index.vectors
    camera_names = list(gallery_index.camera_sums)
    camera_sums = np.array(list(gallery_index.camera_sums.values()))
    header = {
        **make_header("index"),
        "model": gallery_index.fingerprint,
        "images": len(gallery_index),
        "generation": generation,
        "origins": gallery_index.origin_names,
        **vectors.get_header_fields(),
    }
    try:
        write_with(directory / f"vectors-{generation}{vectors.SUFFIX}", vectors.write)
        write_with(directory / f"items-{generation}.npy", lambda stream: np.save(stream, gallery_index.items))
        write_with(
            directory / f"cameras-{generation}.npz",
            lambda stream: np.savez(stream, names=camera_names, sums=camera_sums),
        )
        write_json(directory / HEADER_FILE, header)
    except WriteError:
        with suppress(ReidError):
            _delete_other_generations(directory, gallery_index.generation)
        raise
    gallery_index.generation = generation
    _delete_other_generations(directory, generation)


def load_index(directory: Path, *, mapped: bool = True) -> GalleryIndex:
    """Return the index in `directory`. With `mapped`, its files are memory-mapped and it must not be modified."""
    if not is_index(directory):
        raise ReidError(f"{directory} is not an index: it has no {HEADER_FILE} of reid. Make one with `reid index`.")
    header = _read_header(directory)
    while True:
        try:
            return _load_generation(directory, header, mapped)
        except PARSING_ERRORS:
            previous_header, header = header, _read_header(directory)
            if header == previous_header:  # otherwise a writer has just replaced the files, and the new ones are read
                raise _make_damaged_index_error(directory) from None


def _make_damaged_index_error(directory: Path) -> ReidError:
    return ReidError(f"A file of the index {directory} is missing or damaged. Rebuild the index.")


def _read_header(directory: Path) -> dict[str, Any]:
    header = read_json(directory / HEADER_FILE)
    validate_header(header, "index", directory / HEADER_FILE)
    return header


def _load_generation(directory: Path, stored_header: dict[str, Any], mapped: bool) -> GalleryIndex:
    """Return the generation that `stored_header` names. A missing or damaged file raises one of PARSING_ERRORS."""
    generation = int(stored_header["generation"])
    vector_file_stem = directory / f"vectors-{generation}"
    header, items, migrated_features = migrate_index(
        stored_header,
        np.load(directory / f"items-{generation}.npy", mmap_mode="r" if mapped else None),
        lambda: map_file(vector_file_stem.with_suffix(ApproximateVectors.SUFFIX)),
        read_probe_count,
    )
    vectors: Vectors
    if migrated_features is None:
        vectors = read_vectors(vector_file_stem, header, mapped=mapped)
    else:
        vectors = ExactVectors(migrated_features if mapped else np.array(migrated_features))
    if len(items) != vectors.shape[0]:
        raise ValueError("the numbers of items and vectors differ")
    with (directory / f"cameras-{generation}.npz").open("rb") as stream, np.load(stream) as cameras:
        camera_sums = dict(zip(cameras["names"].tolist(), cameras["sums"], strict=True))
    return GalleryIndex(header["model"], vectors, items, header["origins"], camera_sums, generation)


def _delete_other_generations(directory: Path, generation: int) -> None:
    for path in directory.iterdir():
        if (match := GENERATION_FILE.fullmatch(path.name)) and int(match["generation"]) != generation:
            try:
                path.unlink(missing_ok=True)
            except OSError as error:  # Windows cannot delete a file that a reader has mapped
                raise WriteError(
                    f"Cannot delete {path}, which may hold removed features: {error.strerror}. Run the command again."
                ) from None


def _holds_only_first_generation(directory: Path) -> bool:
    """Return whether `directory` is empty, or holds only the files of a first save that has not finished."""
    if not directory.is_dir():
        return False
    names = [path.name for path in directory.iterdir() if not path.name.startswith(".")]
    return all((match := GENERATION_FILE.fullmatch(name)) and match["generation"] == "1" for name in names)

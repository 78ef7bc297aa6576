"""Updating a gallery index so that it matches the current state of one data set."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import TypedDict

import numpy as np

from reid.data.crop_table import CropTable
from reid.data.labels import find_label_errors
from reid.retrieval.gallery_index import GalleryIndex
from reid.utils.errors import ReidError
from reid.utils.logger import logger

NO_ROW = -1
# The origin of entries from `Gallery.add`. They need not be files, so they are never treated as moved or deleted.
NO_DATASET_ORIGIN = "<no data set>"
MAX_ROUNDING_ERROR = 5e-4  # of a feature's elements; an approximate index stores them in half precision


class IndexResult(TypedDict):
    """The numbers of entries that an update changed, and the size and kind of the resulting index."""

    added: int
    updated: int  # replaced, moved or relabelled
    removed: int
    images: int
    exact: bool


def synchronize_index(
    gallery_index: GalleryIndex, crops: CropTable, origin: str, get_features: Callable[[np.ndarray], np.ndarray]
) -> tuple[IndexResult, bool]:
    """Update `gallery_index` in memory to contain `crops`, and no other entry from the data set at `origin`.

    Entries from other data sets are kept, and with NO_DATASET_ORIGIN no entry is removed. `get_features` returns the
    unit features of the given rows of `crops`; it is called only for new content.

    Returns the counts, and whether the index was modified. After an error, it is unmodified.
    """
    stored_crops, stored_origins = gallery_index.get_crops(), gallery_index.get_origins()
    stored_rows = np.arange(len(stored_crops))

    # Link each crop to its predecessor, the stored row that it replaces: by path, and then by content hash.
    row_by_path = {path: row for row, path in enumerate(stored_crops.paths)}
    predecessors = np.array([row_by_path.get(path, NO_ROW) for path in crops.paths], dtype=np.int64)
    is_unlisted = ~np.isin(stored_rows, predecessors)
    is_from_dataset = stored_origins != NO_DATASET_ORIGIN
    may_have_moved = is_unlisted & is_from_dataset & (origin != NO_DATASET_ORIGIN)
    is_missing = _get_missing_file_mask(stored_crops.paths, may_have_moved)
    is_same_origin = (stored_origins == origin) & is_from_dataset & bool(origin)
    _link_moved_files(predecessors, crops.hashes, stored_crops.hashes, is_missing | (is_unlisted & is_same_origin))

    # Embed the crops whose content differs from their predecessor's, or cannot be compared with it by hash.
    predecessor_hashes = np.append(stored_crops.hashes, "")[predecessors]  # NO_ROW selects the appended blank
    has_features = (predecessor_hashes == crops.hashes) & (crops.hashes != "")
    new_rows = np.flatnonzero(~has_features)
    new_features = get_features(new_rows)
    gallery_index.check_feature_dim(new_features)
    is_same_image = _link_unhashed_files(
        gallery_index, stored_crops, crops, predecessors, new_rows, new_features, is_missing
    )
    if is_same_image.any():
        has_features |= is_same_image
        is_new_content = ~is_same_image[new_rows]
        new_rows, new_features = new_rows[is_new_content], new_features[is_new_content]

    # Remove the entries of this data set that no crop replaces.
    has_successor = np.isin(stored_rows, predecessors)
    is_relocated = is_missing & _get_relocated_mask(stored_crops, stored_origins, has_successor, origin)
    is_removed = (is_same_origin | is_relocated) & ~has_successor
    if orphan_count := np.count_nonzero(is_missing & ~has_successor & ~is_removed):
        logger.warning(
            f"Kept {orphan_count} entries from other data whose files are missing; `reid remove` erases entries."
        )

    # Assemble the resulting labels. `label_rows` indexes `stored_crops` followed by `crops`.
    is_kept = ~is_removed & ~np.isin(stored_rows, predecessors[new_rows])
    label_rows = stored_rows.copy()
    label_rows[predecessors[has_features]] = len(stored_crops) + np.flatnonzero(has_features)
    label_rows = np.concatenate([label_rows[is_kept], len(stored_crops) + new_rows])
    resulting_crops = CropTable.concatenate([stored_crops, crops])[label_rows]
    if errors := find_label_errors(resulting_crops):
        raise ReidError(f"With the labels that the index already holds: {errors[0]}", *errors[1:])

    # Count the changes, and apply them if there are any.
    is_linked = predecessors != NO_ROW
    old_crops, new_crops = stored_crops[predecessors[is_linked]], crops[is_linked]
    is_updated = ~has_features[is_linked] | _get_relabelled_mask(old_crops, new_crops)
    has_new_metadata = (stored_origins[predecessors[is_linked]] != origin) | (old_crops.hashes != new_crops.hashes)
    is_modified = bool(len(new_rows) or is_removed.any() or is_updated.any() or has_new_metadata.any())
    if is_modified:
        origins = np.concatenate([stored_origins, np.full(len(crops), origin, dtype=object)])[label_rows]
        gallery_index.replace_rows(is_kept, new_features, resulting_crops, origins)
    result = IndexResult(
        added=int((~is_linked).sum()),
        updated=int(is_updated.sum()),
        removed=int(is_removed.sum()),
        images=len(gallery_index),
        exact=gallery_index.is_exact,
    )
    return result, is_modified


def _get_missing_file_mask(paths: np.ndarray, is_candidate: np.ndarray) -> np.ndarray:
    """Return the mask of the `paths` in `is_candidate` that are not existing files."""
    is_missing = np.zeros(len(paths), dtype=bool)
    is_missing[is_candidate] = [not os.path.isfile(path) for path in paths[is_candidate]]  # noqa: PTH113 (speed)
    return is_missing


def _link_moved_files(
    predecessors: np.ndarray, hashes: np.ndarray, stored_hashes: np.ndarray, is_candidate: np.ndarray
) -> None:
    """Set each NO_ROW in `predecessors` to a stored row in the mask `is_candidate` with the same content hash."""
    rows_by_hash = defaultdict(list)
    for row in np.flatnonzero(is_candidate & (stored_hashes != ""))[::-1]:  # reversed, so that pop takes the first
        rows_by_hash[stored_hashes[row]].append(row)
    for crop_row in np.flatnonzero(predecessors == NO_ROW):
        if rows := rows_by_hash.get(hashes[crop_row]):
            predecessors[crop_row] = rows.pop()


def _link_unhashed_files(
    gallery_index: GalleryIndex,
    stored_crops: CropTable,
    crops: CropTable,
    predecessors: np.ndarray,
    new_rows: np.ndarray,
    new_features: np.ndarray,
    is_missing: np.ndarray,
) -> np.ndarray:
    """Where content hashes are unknown, compare `new_features` with stored features, and update `predecessors`.

    Each crop in `new_rows` is compared with its predecessor or, if it has none, with the unhashed `stored_crops` in
    `is_missing` that have its file name. Returns the mask of the `crops` whose feature is already stored.
    """
    is_same_image = np.zeros(len(crops), dtype=bool)
    if "" not in stored_crops.hashes and "" not in crops.hashes:
        return is_same_image
    missing_rows_by_name = defaultdict(list)
    for row in np.flatnonzero(is_missing & (stored_crops.hashes == "")):
        missing_rows_by_name[Path(stored_crops.paths[row]).name].append(row)
    for crop_row, feature in zip(new_rows, new_features, strict=True):
        if predecessors[crop_row] != NO_ROW:
            candidate_rows = [predecessors[crop_row]]
        else:
            candidate_rows = missing_rows_by_name.get(Path(crops.paths[crop_row]).name, [])
        if candidate_rows:
            max_differences = np.abs(gallery_index.vectors.get_rows(np.array(candidate_rows)) - feature).max(1)
            if max_differences.min() < MAX_ROUNDING_ERROR:
                predecessors[crop_row] = candidate_rows.pop(max_differences.argmin())
                is_same_image[crop_row] = True
    return is_same_image


def _get_relocated_mask(
    stored_crops: CropTable, stored_origins: np.ndarray, has_successor: np.ndarray, origin: str
) -> np.ndarray:
    """Return the mask of the `stored_crops` that lie in the directory `origin`, or whose data set has moved there.

    A data set has moved if its location no longer exists and at least half of its entries are in `has_successor`.
    """
    if not (origin and Path(origin).exists()):  # features computed on another machine: no file is expected to exist
        return np.zeros(len(stored_crops), dtype=bool)
    entry_counts, successor_counts = Counter(stored_origins), Counter(stored_origins[has_successor])
    moved_origins = {
        location
        for location, successor_count in successor_counts.items()
        if 2 * successor_count >= entry_counts[location] and not (location and Path(location).exists())
    }
    directory_prefix = origin.rstrip(os.sep) + os.sep
    is_inside_origin = np.array([path.startswith(directory_prefix) for path in stored_crops.paths], dtype=bool)
    has_moved_origin = np.array([location in moved_origins for location in stored_origins], dtype=bool)
    return is_inside_origin | has_moved_origin


def _get_relabelled_mask(old_crops: CropTable, new_crops: CropTable) -> np.ndarray:
    """Return the mask of the rows whose path, labels or time differ between `old_crops` and `new_crops`."""
    is_relabelled = ~np.isclose(old_crops.times, new_crops.times, rtol=0, atol=0, equal_nan=True)
    for column in ("paths", "ids", "cameras", "tracks"):
        is_relabelled |= getattr(old_crops, column) != getattr(new_crops, column)
    return is_relabelled

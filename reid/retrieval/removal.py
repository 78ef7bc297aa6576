"""Removal of entries from a gallery index by path, identity or track."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypedDict

import numpy as np

from reid.data.crop_table import CropTable
from reid.data.labels import canonicalize_label
from reid.retrieval.gallery_index import GalleryIndex
from reid.retrieval.inputs import to_stored_path
from reid.utils.errors import ReidError, format_truncated_list
from reid.utils.files import StrPath
from reid.utils.logger import logger


class RemoveResult(TypedDict):
    """The number of entries that were removed, and the number that remain."""

    removed: int
    images: int


@dataclass(frozen=True)
class EntrySelector:
    """Selects each entry that matches any of `paths`, `ids` or `tracks`. A track is written as CAMERA/TRACK."""

    paths: list[str]
    ids: list[str]
    tracks: list[str]

    @classmethod
    def from_arguments(
        cls, paths: StrPath | Sequence[StrPath], ids: str | int | Sequence[str | int], tracks: str | Sequence[str]
    ) -> Self:
        """Return the selector for `paths`, `ids` and `tracks`, each one value or several. All empty is an error."""
        selector = cls(_to_text_list(paths), _to_text_list(ids), _to_text_list(tracks))
        if not (selector.paths or selector.ids or selector.tracks):
            raise ReidError("Specify the entries to remove: PATH..., --id ID or --track CAMERA/TRACK.")
        return selector

    def get_mask(self, crops: CropTable) -> np.ndarray:
        """Return the mask of the selected rows of `crops`. Raise an error if any one value selects no row."""
        qualified_tracks = np.where(crops.tracks == "", "", crops.cameras + "/" + crops.tracks)
        return (
            _get_path_mask(crops.paths, self.paths)
            | _get_label_mask(crops.ids, self.ids, "identity")
            | _get_label_mask(qualified_tracks, self.tracks, "track")
        )


def remove_entries(gallery_index: GalleryIndex, selector: EntrySelector) -> RemoveResult:
    """Remove the entries that `selector` selects from `gallery_index`, in memory, and return the counts."""
    crops = gallery_index.get_crops()
    is_removed = selector.get_mask(crops)
    is_kept = ~is_removed
    no_features = np.empty((0, gallery_index.feature_dim), dtype=np.float32)
    gallery_index.replace_rows(is_kept, no_features, crops[is_kept], gallery_index.get_origins()[is_kept])
    _warn_about_remaining_images(crops[is_removed], crops[is_kept])
    return RemoveResult(removed=int(is_removed.sum()), images=len(gallery_index))


def _warn_about_remaining_images(removed_crops: CropTable, kept_crops: CropTable) -> None:
    """Warn if a file of `removed_crops` still exists, or if `kept_crops` contains a copy of one."""
    if remaining_files := [path for path in removed_crops.paths if os.path.isfile(path)]:  # noqa: PTH113 (never raises)
        logger.warning(
            f"{len(remaining_files)} of the image files still exist, and `reid index` would add them again. "
            f"Delete them too: {format_truncated_list(remaining_files, 3)}."
        )
    removed_hashes = set(removed_crops.hashes) - {""}
    is_copy = np.array([content_hash in removed_hashes for content_hash in kept_crops.hashes], dtype=bool)
    if is_copy.any():
        copy_paths = format_truncated_list(kept_crops.paths[is_copy])
        logger.warning(f"The index still holds identical images under other paths: {copy_paths}.")


def _to_text_list(values: object) -> list[str]:
    is_collection = isinstance(values, list | tuple | set) or (isinstance(values, np.ndarray) and values.ndim > 0)
    return [str(value) for value in values] if is_collection else [str(values)]  # type: ignore[attr-defined]


def _get_path_mask(stored_paths: np.ndarray, requested_paths: list[str]) -> np.ndarray:
    """Return the mask of the `stored_paths` that any of `requested_paths` selects.

    A requested path selects a file, an entry of that name, or every file below a directory. It need not exist on disk.
    """
    mask = np.zeros(len(stored_paths), dtype=bool)
    row_by_path = {path: row for row, path in enumerate(stored_paths)} if requested_paths else {}
    for requested_path in requested_paths:
        resolved_path = str(Path(requested_path).resolve())
        spellings = (to_stored_path(Path(requested_path)), resolved_path, requested_path)
        rows = [row_by_path[spelling] for spelling in spellings if spelling in row_by_path]
        if not rows:
            directory_prefix = resolved_path.rstrip(os.sep) + os.sep
            rows = [row for path, row in row_by_path.items() if path.startswith(directory_prefix)]
        if not requested_path or not rows:
            raise ReidError(f"The index holds no file at or below '{requested_path}', so nothing was removed.")
        mask[rows] = True
    return mask


def _get_label_mask(stored_labels: np.ndarray, requested_labels: list[str], kind: str) -> np.ndarray:
    """Return the mask of the `stored_labels` that are in `requested_labels`. `kind` is identity or track."""
    mask = np.zeros(len(stored_labels), dtype=bool)
    for label in requested_labels:
        has_label = stored_labels == label
        if not label or not has_label.any():
            hint = _format_label_hint(stored_labels, label, kind)
            raise ReidError(f"The index holds no {kind} '{label}', so nothing was removed.{hint}")
        mask |= has_label
    return mask


def _format_label_hint(stored_labels: np.ndarray, unknown_label: str, kind: str) -> str:
    """Return a sentence that suggests a correction of `unknown_label`, with a leading space, or ""."""
    key = canonicalize_label(unknown_label, kind)
    if respellings := sorted(label for label in set(stored_labels) if label and canonicalize_label(label, kind) == key):
        return f" Did you mean '{respellings[0]}'?"
    return " Write it as CAMERA/TRACK." if kind == "track" else ""

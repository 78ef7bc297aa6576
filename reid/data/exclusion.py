"""Exclusion keys, which determine the gallery images that count as matches of a query."""

import os
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

import numpy as np

from reid.data.crop_table import CropTable
from reid.data.labels import encode_labels
from reid.utils.errors import ReidError


def encode_test_labels(crops: CropTable, camera_rule: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Return identity codes and exclusion keys (N,). A match counts only if its key differs from the query's.

    The key is the camera. If the camera is unknown or `camera_rule` is false, the key is the file's content, so that an
    image never matches itself. An image without an identity matches no other image.
    """
    content_keys = np.where(crops.hashes == "", crops.paths, crops.hashes)
    ids, cameras = _propagate_labels_to_duplicates(crops, content_keys)
    # A content key is wrapped in a tuple, so that it cannot equal a label.
    identity_keys = (identity or (content_key,) for identity, content_key in zip(ids, content_keys, strict=True))
    exclusion_keys = (
        camera if camera and camera_rule else (content_key,)
        for camera, content_key in zip(cameras, content_keys, strict=True)
    )
    return encode_labels(identity_keys), encode_labels(exclusion_keys)


def _propagate_labels_to_duplicates(crops: CropTable, content_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the identities and cameras (N,) of `crops`, with blanks filled from rows of equal `content_keys`.

    All rows that resolve to one file get the camera of the first of them.
    """
    ids, cameras = crops.ids.copy(), crops.cameras.copy()
    for rows in _group_duplicates(content_keys):
        known_id = next(filter(None, ids[rows]), "")
        known_camera = next(filter(None, cameras[rows]), "")
        camera_by_real_path: dict[str, str] = {}
        for row in rows:
            ids[row] = ids[row] or known_id
            real_path = os.path.realpath(crops.paths[row])
            cameras[row] = camera_by_real_path.setdefault(real_path, cameras[row] or known_camera)
    return ids, cameras


def _group_duplicates(content_keys: np.ndarray) -> list[list[int]]:
    """Return the row indices of each value that occurs more than once in `content_keys`."""
    key_counts, rows_by_key = Counter(content_keys), defaultdict(list)
    for row, content_key in enumerate(content_keys):
        if key_counts[content_key] > 1:
            rows_by_key[content_key].append(row)
    return list(rows_by_key.values())


def count_scorable_queries(
    queries: Iterable[tuple[Hashable, Hashable]], gallery: Iterable[tuple[Hashable, Hashable]]
) -> int:
    """Return the number of `queries` that have a match in `gallery`. Raise ReidError if it is 0.

    Both arguments are (identity, exclusion key) pairs.
    """
    keys_by_identity = defaultdict(set)
    for identity, key in gallery:
        keys_by_identity[identity].add(key)
    has_match = [keys_by_identity[identity] != {key} for identity, key in queries if identity in keys_by_identity]
    if not has_match:
        raise ReidError("No query's identity is in the gallery, so there is nothing to score. Check the labels.")
    if not any(has_match):
        raise ReidError(
            "No query has a match in another camera, and matches in its own camera do not count. To count them, "
            "give --no-camera-rule to `reid evaluate`, or `evaluate.camera_rule false` to a training command."
        )
    return sum(has_match)


def count_scorable_crops(crops: CropTable, camera_rule: bool = True) -> int:
    """Return the number of queries in `crops` that have a match in its gallery. Raise ReidError if it is 0."""
    test_crops = crops[crops.splits != "train"]
    pairs = np.column_stack(encode_test_labels(test_crops, camera_rule))
    return count_scorable_queries(pairs[test_crops.query_mask].tolist(), pairs[test_crops.gallery_mask].tolist())

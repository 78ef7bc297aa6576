"""Division of labelled crops into train, query and gallery."""

from collections import Counter, defaultdict

import numpy as np

from reid.data.crop_table import CropTable
from reid.data.dataset import Dataset
from reid.utils.errors import ReidError


def split_dataset(dataset: Dataset, test_fraction: float, seed: int) -> Dataset:
    """Return `dataset` with new splits, in which `test_fraction` of the identities are in query and gallery.

    No identity is in both train and test, and each query has a match in another camera if the data has any such match.
    Crops without an identity, and identities that cannot have a match, are assigned to train. `seed` determines the
    random choices.
    """
    if not 0 <= test_fraction <= 1:
        raise ReidError(f"--test-share must be from 0 to 1, not {test_fraction}.")
    is_first_occurrence = np.zeros(len(dataset.crops), dtype=bool)
    is_first_occurrence[np.unique(dataset.crops.paths, return_index=True)[1]] = True
    mask_by_skip_reason = {
        "benchmark distractors": dataset.crops.is_distractor,
        "listed in two splits": ~is_first_occurrence,
    }
    skipped = {reason: dataset.crops.paths[mask].tolist() for reason, mask in mask_by_skip_reason.items() if mask.any()}
    crops = dataset.crops[is_first_occurrence & ~dataset.crops.is_distractor]
    crops = crops.with_columns(splits=_assign_splits(crops, test_fraction, np.random.default_rng(seed)))
    crops = CropTable.concatenate(crops.select_splits(name) for name in ("train", "query", "gallery"))
    warnings = [] if any(crops.ids) else ["No image has an identity, so all are in train. That is enough for a target."]
    return Dataset(dataset.location, crops, dataset.skipped | skipped, [], warnings + dataset.warnings)


def _assign_splits(crops: CropTable, test_fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Return the split name (N,) of each of `crops`, with `test_fraction` of the identities in query and gallery."""
    rows_by_id = defaultdict(list)
    for row in np.flatnonzero(crops.ids != "").tolist():
        rows_by_id[crops.ids[row]].append(row)
    exclusion_keys = np.where(crops.cameras == "", crops.paths, crops.cameras)
    eligible_ids = [identity for identity, rows in rows_by_id.items() if len(rows) > 1]
    cross_camera_ids = [identity for identity in eligible_ids if len(set(exclusion_keys[rows_by_id[identity]])) > 1]
    eligible_ids = cross_camera_ids or eligible_ids
    if rows_by_id and test_fraction and not eligible_ids:
        raise ReidError(
            "No identity has two images, so no query could have a match. Check the labels with `reid inspect`."
        )
    min_test_count = 1 if test_fraction > 0 else 0
    requested_test_count = max(round(test_fraction * len(rows_by_id)), min_test_count)
    test_indices = rng.permutation(len(eligible_ids))[:requested_test_count]
    splits = np.full(len(crops), "train", dtype=object)
    for identity in sorted(eligible_ids[index] for index in test_indices):
        shuffled_rows = rng.permutation(rows_by_id[identity]).tolist()
        splits[shuffled_rows] = "gallery"
        splits[_select_queries(shuffled_rows, crops.cameras, exclusion_keys)] = "query"
    return splits


def _select_queries(rows: list[int], cameras: np.ndarray, exclusion_keys: np.ndarray) -> list[int]:
    """Return the queries among one identity's `rows`: one per camera, provided that each keeps a gallery match."""
    gallery_counts = Counter(exclusion_keys[rows])
    query_rows: list[int] = []
    query_keys = set()
    last_row_by_camera = {cameras[row]: row for row in rows}
    for candidate in last_row_by_camera.values():
        key = exclusion_keys[candidate]
        is_last_of_key = gallery_counts[key] == 1
        remaining_key_count = len(gallery_counts) - is_last_of_key
        if remaining_key_count == 1:  # the gallery's only key must then differ from that of every query
            remaining_key = next(other_key for other_key in gallery_counts if other_key != key or not is_last_of_key)
            all_queries_have_match = remaining_key != key and remaining_key not in query_keys
        else:
            all_queries_have_match = remaining_key_count > 1
        if all_queries_have_match:
            query_rows.append(candidate)
            query_keys.add(key)
            gallery_counts[key] -= 1
            if is_last_of_key:
                del gallery_counts[key]
    return query_rows or rows[:1]

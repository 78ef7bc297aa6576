"""Detection of identity labels that are not consistent across cameras, such as track numbers."""

import math

import numpy as np

from reid.evaluation.ranking import FeatureSet
from reid.utils.errors import ReidError

MAX_SAMPLE_SIZE = 2000  # images from each of the two sets
MIN_IDENTITY_COUNT = 5
CHANCE_AUC, MIN_USEFUL_AUC, MAX_WITHIN_CAMERA_MARGIN = 0.5, 0.6, 0.25
SIGNIFICANT_STANDARD_ERRORS = 3


def check_labels_above_chance(row_set: FeatureSet, column_set: FeatureSet, similarities: np.ndarray) -> None:
    """Raise an error if cross-camera pairs with equal identity labels are no more similar than other pairs.

    `similarities` compares `row_set` with `column_set`, both of which must be in random order.

    A weak model on few identities is also near chance, so an AUC that is not significantly above chance is an error
    only if it is very low, or far below the AUC within a camera, where a track number does identify a person.
    """
    rows = slice(MAX_SAMPLE_SIZE)
    similarities, ids = similarities[rows], row_set.ids[rows]
    has_same_id = ids[:, None] == column_set.ids
    has_same_key = row_set.get_exclusion_keys()[rows, None] == column_set.get_exclusion_keys()
    aucs = _compute_auc_per_identity(similarities, ids, has_same_id, ~has_same_key)
    if len(aucs) < MIN_IDENTITY_COUNT:
        return
    auc, standard_error = aucs.mean(), aucs.std(ddof=1) / math.sqrt(len(aucs))
    is_significant = auc - SIGNIFICANT_STANDARD_ERRORS * standard_error > CHANCE_AUC
    if is_significant and auc > (CHANCE_AUC + MIN_USEFUL_AUC) / 2:
        return
    is_same_image = similarities > 1 - 1e-6
    within_camera_aucs = _compute_auc_per_identity(similarities, ids, has_same_id, has_same_key & ~is_same_image)
    within_camera_margin = within_camera_aucs.mean() - auc if len(within_camera_aucs) else 0
    if auc < MIN_USEFUL_AUC or within_camera_margin > MAX_WITHIN_CAMERA_MARGIN:
        raise ReidError(
            "The identity labels are at chance: images with one label in two cameras are no more similar than those of "
            f"different people (AUC {auc:.2f}, where chance is {CHANCE_AUC}). If the labels are track numbers, name "
            "them `track`, and label some people across cameras. Otherwise the model does not work on this data."
        )


def _compute_auc_per_identity(
    similarities: np.ndarray, ids: np.ndarray, has_same_id: np.ndarray, is_eligible: np.ndarray
) -> np.ndarray:
    """Return the AUC of each identity in `ids`: how often its true pairs have higher `similarities` than false pairs.

    `has_same_id` marks the true pairs, and only pairs in `is_eligible` count. Without both kinds, the result is empty.
    """
    columns = slice(MAX_SAMPLE_SIZE)
    false_similarities = np.sort(similarities[:, columns][(is_eligible & ~has_same_id)[:, columns]])
    true_rows, true_columns = np.nonzero(is_eligible & has_same_id)
    if not len(false_similarities) or not len(true_rows):
        return np.empty(0)
    stride = 1 + len(true_rows) // MAX_SAMPLE_SIZE**2
    true_rows, true_columns = true_rows[::stride], true_columns[::stride]
    percentiles = np.searchsorted(false_similarities, similarities[true_rows, true_columns]) / len(false_similarities)
    identity_codes = np.unique(ids[true_rows], return_inverse=True)[1]
    return np.bincount(identity_codes, percentiles) / np.bincount(identity_codes)

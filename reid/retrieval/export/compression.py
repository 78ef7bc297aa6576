"""The projection that shortens features, and the measure of what compressing them loses."""

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd

from reid.neighbours.index import compute_recall
from reid.neighbours.nearest import find_knn

NEIGHBOUR_COUNT = 5


def fit_projection(features: np.ndarray, dimension_count: int) -> np.ndarray:
    """Return the orthonormal rows (`dimension_count`, D) that best preserve the dot products of `features` (N, D).

    Unlike PCA, it does not centre the features, so that similarities keep their scale.
    """
    _, _, directions = randomized_svd(features, dimension_count, random_state=0)
    return np.ascontiguousarray(directions, dtype=np.float32)


def measure_neighbour_change(original_features: np.ndarray, compressed_features: np.ndarray) -> float:
    """Return the fraction of each row's NEIGHBOUR_COUNT nearest neighbours that `compressed_features` replace."""
    original_neighbours, new_neighbours = (
        find_knn(torch.nn.functional.normalize(torch.from_numpy(features)), NEIGHBOUR_COUNT)
        for features in (original_features, compressed_features)
    )
    return 1 - compute_recall(new_neighbours, original_neighbours)

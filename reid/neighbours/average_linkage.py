"""Average linkage on scores, where a higher score means more similar."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

MAX_SCORE = 10.0  # above any score; distances are measured from it
# Averaged over all pairs of two clusters, one such distance still exceeds that of any threshold.
CONFLICT_DISTANCE = 1e12


def build_linkage_tree(scores: np.ndarray, conflict_mask: np.ndarray | bool = False) -> np.ndarray:
    """Return SciPy's linkage matrix for `scores` (R, R). No cut joins a pair of `conflict_mask` (R, R)."""
    distances = np.where(conflict_mask, CONFLICT_DISTANCE, MAX_SCORE - scores.astype(np.float64))
    return linkage(squareform(distances, checks=False), "average")


def cut_linkage_tree(tree: np.ndarray, min_score: float) -> np.ndarray:
    """Return the labels (R,), from 0, that remain when no two clusters have a mean score of `min_score` or more."""
    return fcluster(tree, MAX_SCORE - min_score, "distance").astype(np.int64) - 1

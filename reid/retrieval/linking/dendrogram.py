"""Average linkage of one block of tracks, and the quality of its cuts."""

from typing import NamedTuple

import numpy as np

from reid.neighbours.average_linkage import MAX_SCORE, build_linkage_tree, cut_linkage_tree
from reid.neighbours.centring import sum_by_label

# The silhouette credits an unlinked track as if it had a match of this cosine, so that an isolated track stays alone.
SINGLETON_COSINE = 0.65
# Without these two, the best silhouette may be that of a few large clusters, such as one for each colour of shirt.
MIN_NEAREST_COSINE, NEAREST_WEIGHT = 0.2, 0.9


class Cut(NamedTuple):
    """The clusters at one threshold. Each array has one value per track."""

    labels: np.ndarray  # from 0
    is_linked: np.ndarray  # whether the cluster has other tracks
    intra_scores: np.ndarray  # the mean score with those tracks, or else that of SINGLETON_COSINE
    nearest_scores: np.ndarray  # the highest mean score with another cluster


class Dendrogram:
    """The tree of two or more tracks with `scores` (R, R), in which no cluster has a pair of `conflict_mask` (R, R).

    `hubness` (R,) converts a cosine to each track's scale of scores.
    """

    def __init__(self, scores: np.ndarray, conflict_mask: np.ndarray, hubness: np.ndarray) -> None:
        self._tree = build_linkage_tree(scores, conflict_mask)
        self._scores, self._hubness = scores.copy(), hubness
        np.fill_diagonal(self._scores, 0)

    def cut(self, threshold: float) -> Cut:
        """Return the clusters that remain when no two have a mean score of `threshold` or more."""
        labels = cut_linkage_tree(self._tree, threshold)
        sizes, rows = np.bincount(labels), np.arange(len(labels))
        score_sums = sum_by_label(self._scores, labels)  # (clusters, tracks)
        other_counts = sizes[labels] - 1
        intra_means = score_sums[labels, rows] / other_counts.clip(min=1)
        score_sums[labels, rows] = -np.inf
        score_sums /= sizes[:, None].astype(score_sums.dtype)
        is_linked, singleton_scores = other_counts > 0, SINGLETON_COSINE - self._hubness
        # If one cluster has every track, the alternative for each is to be alone.
        nearest_scores = score_sums.max(axis=0) if len(sizes) > 1 else singleton_scores
        nearest_scores = np.maximum(nearest_scores, MIN_NEAREST_COSINE - self._hubness)
        return Cut(labels, is_linked, np.where(is_linked, intra_means, singleton_scores), nearest_scores)

    def compute_silhouettes(self, thresholds: np.ndarray) -> np.ndarray:
        """Return, for each of `thresholds`, the sum of `intra_scores` minus the weighted `nearest_scores`."""
        merge_counts = np.searchsorted(self._tree[:, 2], MAX_SCORE - thresholds, side="right")
        _, first_indices, cut_indices = np.unique(merge_counts, return_index=True, return_inverse=True)
        distinct_cuts = map(self.cut, thresholds[first_indices])
        silhouettes = [(cut.intra_scores - NEAREST_WEIGHT * cut.nearest_scores).sum() for cut in distinct_cuts]
        return np.array(silhouettes)[cut_indices]

"""Clustering by DBSCAN (Ester et al. 1996) on the k-reciprocal graph of camera-centred features."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from reid.neighbours.centring import centre_by_camera
from reid.neighbours.jaccard import build_jaccard_graph

OUTLIER = -1
MAX_CLUSTER_FRACTION = 0.5
EPS_FACTORS = (1, 0.8, 0.6, 0.4, 0.2)  # tried in order, until no cluster exceeds MAX_CLUSTER_FRACTION of the images


@dataclass(frozen=True)
class Clustering:
    """`k1` and `k2` are the parameters of the k-reciprocal encoding; `eps` and `min_samples` are those of DBSCAN."""

    k1: int
    k2: int
    eps: float
    min_samples: int

    def __call__(self, features: Tensor, cameras: np.ndarray) -> np.ndarray:
        """Return a cluster label from 0, or OUTLIER, for each unit row of `features` (N, D) with `cameras` (N,)."""
        from sklearn.cluster import DBSCAN

        # In a very small set, k1 neighbours would cover most images, and all Jaccard distances would be near 0.
        k1 = min(self.k1, max(2, len(features) // 4))
        k2 = min(self.k2, k1 // 2 + 1)
        graph = build_jaccard_graph(centre_by_camera(features, cameras), k1, k2, self.eps)
        for factor in EPS_FACTORS:
            labels = DBSCAN(self.eps * factor, min_samples=self.min_samples, metric="precomputed").fit_predict(graph)
            if describe_clusters(labels)["largest_cluster"] <= MAX_CLUSTER_FRACTION:
                return labels
        # Training on one dominant cluster would collapse the features, which training without clusters does not.
        return np.full_like(labels, OUTLIER)


def describe_clusters(labels: np.ndarray) -> dict[str, float]:
    """Return the number of clusters in `labels`, the fraction of outliers, and the fraction in the largest cluster."""
    cluster_sizes = np.unique_counts(labels[labels != OUTLIER]).counts
    return {
        "clusters": len(cluster_sizes),
        "outliers": float(np.mean(labels == OUTLIER)),
        "largest_cluster": float(cluster_sizes.max(initial=0) / len(labels)),
    }


def label_outliers_as_singletons(labels: np.ndarray) -> np.ndarray:
    """Return `labels` with each OUTLIER replaced by a new, distinct cluster label."""
    is_outlier = labels == OUTLIER
    return np.where(is_outlier, labels.max() + np.cumsum(is_outlier), labels)

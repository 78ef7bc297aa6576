"""Label-free diagnostics of a model on the target domain."""

from typing import TypedDict

import numpy as np
from torch import Tensor

from reid.augment.augmenter import Augmenter
from reid.augment.policy import Policy, Step, SubPolicy
from reid.data.store import ImageStore
from reid.models.embedding import embed_batches
from reid.models.network import Network
from reid.neighbours.clusters import Clustering, describe_clusters, label_outliers_as_singletons
from reid.neighbours.nearest import find_knn
from reid.runtime.seeds import make_rng

# These are independent of a run's settings, so that the diagnostics of different runs are comparable.
NEIGHBOUR_COUNT = 10
CLUSTERING = Clustering(k1=20, k2=4, eps=0.5, min_samples=4)
VIEW_POLICY = Policy((SubPolicy((Step("Exposure", 1, 0.4), Step("ColorCast", 1, 0.3), Step("Blur", 0.5, 0.5))),))


class Diagnostics(TypedDict):
    """Label-free measures, defined in docs/method.md.

    The cross-camera fractions are None for a single camera.
    """

    cross_camera: float | None
    cross_camera_by_chance: float | None
    view_agreement: float
    clusters: int
    outliers: float
    largest_cluster: float
    stability: float
    dimensions: float


def compute_diagnostics(network: Network, target: ImageStore, features: Tensor) -> Diagnostics:
    """Return the diagnostics of `network`, which compare its `features` of `target` with those of augmented views."""
    rng, augmenter = make_rng(0, "other view"), Augmenter(VIEW_POLICY, shift=0.04)
    augmented_features = embed_batches(network, (augmenter(images, rng) for images in target.iter_batches()))
    return diagnose_features(features, augmented_features, target.cameras)


def diagnose_features(features: Tensor, augmented_features: Tensor, cameras: np.ndarray) -> Diagnostics:
    """Return the diagnostics of the unit `features` and `augmented_features` (N, D) of the same images."""
    from sklearn.metrics import adjusted_rand_score

    neighbour_count = min(NEIGHBOUR_COUNT, max(1, len(features) // 4))
    knn_indices = find_knn(features, neighbour_count)
    augmented_knn_indices = find_knn(augmented_features, neighbour_count)
    is_in_both_views = (knn_indices[:, :, None] == augmented_knn_indices[:, None]).any(2)
    is_cross_camera = cameras[knn_indices] != cameras[:, None]
    chance_fraction = _compute_cross_camera_pair_fraction(cameras)

    cluster_labels = CLUSTERING(features, cameras)
    augmented_cluster_labels = CLUSTERING(augmented_features, cameras)
    cluster_summary = describe_clusters(cluster_labels)
    stability = adjusted_rand_score(
        label_outliers_as_singletons(cluster_labels), label_outliers_as_singletons(augmented_cluster_labels)
    )
    return Diagnostics(
        cross_camera=float(np.mean(is_cross_camera)) if chance_fraction else None,
        cross_camera_by_chance=chance_fraction or None,
        view_agreement=float(is_in_both_views.mean()),
        clusters=int(cluster_summary["clusters"]),
        outliers=cluster_summary["outliers"],
        largest_cluster=cluster_summary["largest_cluster"],
        stability=float(stability),
        dimensions=compute_effective_dimensions(features),
    )


def _compute_cross_camera_pair_fraction(cameras: np.ndarray) -> float:
    """Return the fraction of all image pairs whose two entries in `cameras` (N,) differ."""
    camera_sizes = np.bincount(cameras)
    same_camera_pair_count = (camera_sizes * (camera_sizes - 1)).sum()
    pair_count = len(cameras) * (len(cameras) - 1)
    return 1 - float(same_camera_pair_count / pair_count)


def compute_effective_dimensions(features: Tensor) -> float:
    """Return the effective dimensionality of `features` (N, D): the participation ratio of their covariance."""
    centred_features = features - features.mean(0)
    covariance = centred_features.T @ centred_features / len(features)
    return float(covariance.trace().square() / covariance.square().sum().clamp(min=1e-12))

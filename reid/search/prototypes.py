"""Scoring without a source: the frozen starting model classifies the target's images by their nearest prototype."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from reid.data.samplers import group_indices_by_label, sample_indices
from reid.data.store import ImageStore
from reid.models.embedding import embed_batches
from reid.models.network import Network
from reid.neighbours.clusters import OUTLIER
from reid.runtime.device import to_device
from reid.search.evaluator import PolicyEvaluator
from reid.search.splits import TARGET_IMAGE_COUNT, split_each_identity

TEMPERATURE = 0.07
MIN_CLUSTER_COUNT = 8


class PrototypeClassifier:
    """The logits are the scaled cosines between an image's features and the unit `prototypes` (K, D)."""

    def __init__(self, network: Network, prototypes: Tensor) -> None:
        self.network, self.prototypes = network.eval().fuse_for_inference(), prototypes

    def classify_batches(self, batches: Iterable[Tensor]) -> Tensor:
        return embed_batches(self.network, batches) @ self.prototypes.T / TEMPERATURE


def build_prototype_evaluator(
    network: Network,
    target: ImageStore,
    features: Tensor,
    pseudo_labels: np.ndarray,
    *,
    max_identity_count: int,
    held_out_count: int,
    margin: float,
    rng: np.random.Generator,
) -> PolicyEvaluator:
    """Return an evaluator whose identities are the clusters `pseudo_labels` (N,) of the unit `features` (N, D).

    Part of each cluster forms its prototype, and the rest is held out. With fewer than MIN_CLUSTER_COUNT clusters, each
    image is its own identity and prototype.
    """
    clustered_indices = np.flatnonzero(pseudo_labels != OUTLIER)
    cluster_labels = pseudo_labels[clustered_indices]
    if sum(len(group) > 1 for group in group_indices_by_label(cluster_labels)) >= MIN_CLUSTER_COUNT:
        parts = split_each_identity(cluster_labels, max_identity_count, rng)
        labels, (prototype_indices, held_out_indices) = pseudo_labels, (clustered_indices[part] for part in parts)
    else:
        labels = np.arange(len(target))
        prototype_indices = held_out_indices = sample_indices(len(target), max_identity_count, rng)
    identities = np.unique(labels[prototype_indices])
    member_indices = (prototype_indices[labels[prototype_indices] == identity] for identity in identities)
    prototypes = torch.stack([features[to_device(indices, features.device)].mean(0) for indices in member_indices])
    held_out_indices = rng.permutation(held_out_indices)[:held_out_count]
    return PolicyEvaluator(
        PrototypeClassifier(network, F.normalize(prototypes)),
        target.get_images(held_out_indices),
        to_device(np.searchsorted(identities, labels[held_out_indices]), target.device),
        target.get_images(sample_indices(len(target), TARGET_IMAGE_COUNT, rng)),
        margin,
    )

"""Supervised learning on the source's labels, which both training and adaptation use."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from reid.augment.augmenter import Augmenter
from reid.data.samplers import group_indices_by_label, sample_pk_batches
from reid.data.store import LabelledStore
from reid.losses.circle import class_circle_loss, pair_circle_loss
from reid.losses.triplet import batch_hard_triplet_loss
from reid.models.embedding import embed_batches
from reid.models.network import Network
from reid.runtime.device import to_device
from reid.training.method import Batch

IMPRINT_IMAGES_PER_CLASS, IMPRINT_LOGIT = 4, 16


@dataclass(frozen=True)
class CircleLoss:
    is_pairwise: bool  # between the rows of a batch, or else against the classifier's weights
    weight: float
    margin: float
    scale: float

    def __call__(self, features: Tensor, labels: Tensor, class_weights: Tensor) -> Tensor:
        if self.is_pairwise:
            return self.weight * pair_circle_loss(features, labels, self.margin, self.scale)
        return self.weight * class_circle_loss(features, class_weights, labels, self.margin, self.scale)


@dataclass(frozen=True)
class TripletLoss:
    weight: float
    margin: float

    def __call__(self, features: Tensor, labels: Tensor) -> Tensor:
        return self.weight * batch_hard_triplet_loss(features, labels, self.margin)


class PluginLoss(nn.Module):
    """A weighted `module` that maps features (B, D) and labels (B,) to a scalar, logged as `name`."""

    def __init__(self, name: str, module: nn.Module, weight: float) -> None:
        super().__init__()
        self.name, self.module, self.weight = name, module, weight

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        return self.weight * self.module(features, labels)


class SourceTask(nn.Module):
    """Identity-balanced batches, a classifier, and cross-entropy with optional circle, triplet and plugin losses."""

    def __init__(
        self,
        network: Network,
        store: LabelledStore,
        augmenter: Augmenter,
        *,
        instance_count: int,
        label_smoothing: float = 0.0,
        dropout: float = 0.0,
        circle_loss: CircleLoss | None = None,
        triplet_loss: TripletLoss | None = None,
        plugin_loss: PluginLoss | None = None,
    ) -> None:
        super().__init__()
        self.store, self.augmenter, self.instance_count = store, augmenter, instance_count
        self.label_smoothing, self.dropout = label_smoothing, dropout
        self.classifier = nn.Linear(network.training_feature_dim, int(store.labels.max()) + 1, bias=False)
        nn.init.normal_(self.classifier.weight, std=0.001)
        self.activation = nn.ReLU() if network.architecture.projection else nn.Identity()
        self.circle_loss, self.triplet_loss, self.plugin_loss = circle_loss, triplet_loss, plugin_loss

    def sample_batches(self, step_count: int, batch_size: int, rng: np.random.Generator) -> np.ndarray:
        return sample_pk_batches(self.store.labels, step_count, batch_size, self.instance_count, rng)

    def load_batch(self, indices: np.ndarray, rng: np.random.Generator) -> Batch:
        return {
            "source_images": self.augmenter(self.store.get_images(indices), rng),
            "source_labels": to_device(self.store.labels[indices], self.store.device),
        }

    def compute_logits(self, features: Tensor) -> Tensor:
        return self.classifier(F.dropout(self.activation(features), self.dropout, self.training))

    def forward(self, features: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Return the weighted losses by name, for `features` (B, D) and `labels` (B,)."""
        logits = self.compute_logits(features)
        losses = {"cross_entropy": F.cross_entropy(logits, labels, label_smoothing=self.label_smoothing)}
        if self.circle_loss is not None:
            losses["circle"] = self.circle_loss(features, labels, self.classifier.weight)
        if self.triplet_loss is not None:
            losses["triplet"] = self.triplet_loss(features, labels)
        if self.plugin_loss is not None:
            # The prefix keeps a plugin's name from replacing a built-in loss or a column of metrics.jsonl.
            losses[f"loss.{self.plugin_loss.name}"] = self.plugin_loss(features, labels)
        return losses

    @torch.no_grad()
    def imprint_weights(self, network: Network) -> None:
        """Set each class weight to the direction of its identity's features, since a model file has no classifier."""
        groups = group_indices_by_label(self.store.labels)
        indices = np.stack([np.resize(group, IMPRINT_IMAGES_PER_CLASS) for group in groups])
        batches = self.store.iter_batches(indices.ravel())
        features = self.activation(embed_batches(network, batches, projected=True, normalize=False))
        centroids = (features - features.mean(0)).view(*indices.shape, -1).mean(1)
        self.classifier.weight.copy_(F.normalize(centroids) * IMPRINT_LOGIT / features.norm(dim=1).mean())

"""The base of all adaptation methods: a memory bank of the target's images, and optional source batches."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from reid.augment.augmenter import Augmenter
from reid.data.samplers import sample_indices, sample_shuffled_batches
from reid.data.store import ImageStore
from reid.losses.memory import MemoryBank
from reid.methods.source_task import SourceTask
from reid.models.embedding import embed_store, recompute_norm_statistics
from reid.models.network import Network
from reid.runtime.device import to_device
from reid.training.method import Batch, Method, Round


def adapt_norm_statistics(network: Network, target: ImageStore, image_count: int, rng: np.random.Generator) -> Network:
    """Recompute the BatchNorm statistics of `network` on `image_count` images of `target`, and return `network`."""
    indices = sample_indices(len(target), image_count, rng)
    recompute_norm_statistics(network, target.iter_batches(indices))
    return network


@dataclass(frozen=True)
class AdaptationSetup:
    """The arguments of every adaptation method. `target` holds pixels and camera indices, but no identities."""

    network: Network
    target: ImageStore
    augmenter: Augmenter
    step_count: int
    batch_size: int
    norm_group_size: int
    norm_image_count: int = 2048
    source: SourceTask | None = None
    source_batch_size: int = 0
    source_weight: float = 0.0


@dataclass(frozen=True)
class Invariances:
    """The loss terms that a built-in method applies."""

    exemplar: bool = True
    camera: bool = True
    neighbourhood: bool = True


class Adaptation(Method):
    """A subclass implements `compute_target_losses`, and may override `begin_target_round` and `load_target_batch`.

    A row of `Round.batch_indices` holds the target's indices, then the source's.

    >>> from torch.nn import functional as F
    >>> class InstanceDiscrimination(Adaptation):
    ...     def compute_target_losses(self, batch):
    ...         features = F.normalize(self.compute_features(batch["images"]))
    ...         return {"instance": F.cross_entropy(self.memory(features) / 0.05, batch["indices"])}, features
    """

    momentum: Tensor  # of the memory bank's updates

    def __init__(self, setup: AdaptationSetup) -> None:
        super().__init__()
        self.setup, self.network, self.target, self.source = setup, setup.network, setup.target, setup.source
        self.memory = MemoryBank(len(setup.target), setup.network.training_feature_dim)
        self.register_buffer("momentum", torch.zeros(()))

    @abstractmethod
    def compute_target_losses(self, batch: Batch) -> tuple[dict[str, Tensor], Tensor]:
        """Return the weighted losses by name, and the features (B, D) that `after_step` writes to `memory`."""

    def begin_target_round(self, progress: float, step_count: int, rng: np.random.Generator) -> Round:
        """Return shuffled target batches. The first round also fills `memory` with the target's features."""
        if progress == 0:
            self.initialize_memory(rng)
        return self.sample_shuffled_round(step_count, rng)

    def initialize_memory(self, rng: np.random.Generator) -> None:
        """Fill `memory`. From zeros, as in ECN, the first epoch has only negatives and degrades a trained model."""
        adapt_norm_statistics(self.network, self.target, self.setup.norm_image_count, rng)
        self.memory.slots.copy_(embed_store(self.network, self.target, projected=True))

    def sample_shuffled_round(self, step_count: int, rng: np.random.Generator) -> Round:
        return Round(sample_shuffled_batches(np.arange(len(self.target)), step_count, self.setup.batch_size, rng))

    def load_target_batch(self, indices: np.ndarray, rng: np.random.Generator) -> Batch:
        """Return the augmented `images` of the target's `indices`, and those `indices`, on the device."""
        return {
            "images": self.setup.augmenter(self.target.get_images(indices), rng),
            "indices": to_device(indices, self.target.device),
        }

    def compute_features(self, images: Tensor, style: tuple[Tensor, ...] = ()) -> Tensor:
        """Return the training features (B, D) of `images`, gathered from all ranks."""
        return self.network.compute_training_features(images, self.setup.norm_group_size, style)

    def begin_round(self, progress: float, step_count: int, rng: np.random.Generator) -> Round:
        if self.source and progress == 0:
            self.source.imprint_weights(self.network)
        return self.append_source_batches(self.begin_target_round(progress, step_count, rng), rng)

    def append_source_batches(self, target_round: Round, rng: np.random.Generator) -> Round:
        if not self.source:
            return target_round
        step_count = len(target_round.batch_indices)
        source_indices = self.source.sample_batches(step_count, self.setup.source_batch_size, rng)
        return Round(np.hstack([target_round.batch_indices, source_indices]), target_round.metrics)

    def load_batch(self, indices: np.ndarray, rng: np.random.Generator) -> Batch:
        target_indices, source_indices = np.split(indices, [self.setup.batch_size])
        batch = self.load_target_batch(target_indices, rng)
        return batch | self.source.load_batch(source_indices, rng) if self.source else batch

    def forward(self, batch: Batch) -> tuple[dict[str, Tensor], Tensor]:
        losses, features = self.compute_target_losses(batch)
        if self.source:
            source_weight = self.setup.source_weight
            source_features = self.compute_features(batch["source_images"])
            losses = {name: (1 - source_weight) * loss for name, loss in losses.items()}
            source_losses = self.source(source_features, batch["source_labels"])
            losses |= {name: source_weight * loss for name, loss in source_losses.items()}
        return losses, features

    def after_step(self, batch: Batch, features: Tensor) -> None:
        self.memory.update(batch["indices"], features, self.momentum)

    def finalize_network(self, rng: np.random.Generator) -> Network:
        return adapt_norm_statistics(self.network, self.target, self.setup.norm_image_count, rng)

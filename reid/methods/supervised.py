"""Training on the source alone."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from reid.methods.source_task import SourceTask
from reid.models.network import Network
from reid.training.method import Batch, Method, Round


class Supervised(Method):
    def __init__(self, network: Network, source: SourceTask, batch_size: int, norm_group_size: int) -> None:
        super().__init__()
        self.network, self.source = network, source
        self.batch_size, self.norm_group_size = batch_size, norm_group_size

    def begin_round(self, progress: float, step_count: int, rng: np.random.Generator) -> Round:
        return Round(self.source.sample_batches(step_count, self.batch_size, rng))

    def load_batch(self, indices: np.ndarray, rng: np.random.Generator) -> Batch:
        return self.source.load_batch(indices, rng)

    def forward(self, batch: Batch) -> tuple[dict[str, Tensor], Tensor]:
        features = self.network.compute_training_features(batch["source_images"], self.norm_group_size)
        return self.source(features, batch["source_labels"]), features

    def classify_batches(self, batches: Iterable[Tensor]) -> Tensor:
        """Return the logits (N, K) of `batches` of images. Leaves the method in evaluation mode."""
        network = self.eval().network
        return self.source.compute_logits(torch.cat([network.projection(network(images)) for images in batches]))

"""The interface that the training loop requires of a training method."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor, nn

from reid.models.network import Network

Batch = dict[str, Tensor]


@dataclass(frozen=True)
class Round:
    """The steps between two calls of `Method.begin_round`."""

    batch_indices: np.ndarray  # (steps, indices per step)
    metrics: dict[str, float] = field(default_factory=dict)  # logged at the round's first step


class Method(nn.Module, ABC):
    """All state is in parameters and buffers, which `state_dict` saves and `begin_round` overwrites in place.

    `forward` and `after_step` have static shapes and never synchronise with the host.
    """

    network: Network

    @abstractmethod
    def begin_round(self, progress: float, step_count: int, rng: np.random.Generator) -> Round:
        """Set up the next `step_count` steps. `progress` is the completed fraction of all steps."""

    @abstractmethod
    def load_batch(self, indices: np.ndarray, rng: np.random.Generator) -> Batch:
        """Return augmented tensors on the device for one row of `Round.batch_indices`."""

    @abstractmethod
    def forward(self, batch: Batch) -> tuple[dict[str, Tensor], Tensor]:
        """Return the weighted losses by name, and the features that `after_step` receives."""

    def after_step(self, batch: Batch, features: Tensor) -> None:
        """Update the state that has no gradient, such as memory banks and moving averages."""

    def finalize_network(self, rng: np.random.Generator) -> Network:
        """Return the network to save, after the last step."""
        return self.network

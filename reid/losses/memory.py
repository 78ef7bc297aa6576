"""A memory bank: unit vectors that are moving averages of the features written to them."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class MemoryBank(nn.Module):
    slots: Tensor

    def __init__(self, slot_count: int, feature_dim: int) -> None:
        super().__init__()
        self.register_buffer("slots", torch.zeros(slot_count, feature_dim))

    def forward(self, features: Tensor) -> Tensor:
        """Return the similarities (B, slots) of `features` (B, D)."""
        return features @ self.slots.T

    @torch.no_grad()
    def update(self, indices: Tensor, features: Tensor, momentum: Tensor) -> None:
        """Move each slot in `indices` (B,) toward the mean of its `features` (B, D). Call it after `backward`."""
        same_slot = (indices[:, None] == indices).to(features.dtype)
        mean_features = same_slot @ features / same_slot.sum(1, keepdim=True)
        updated_slots = F.normalize(momentum * self.slots[indices] + (1 - momentum) * mean_features)
        # Rows with the same slot all write the first one's value, so the order of the writes cannot matter.
        self.slots[indices] = updated_slots[same_slot.argmax(1)]

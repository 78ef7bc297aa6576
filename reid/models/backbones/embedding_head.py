"""The layers with which another tool's model turns pooled features into its embedding."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn


class EmbeddingHead(nn.Sequential):
    """Maps float32 features (B, `channels`) to embeddings (B, `feature_dim`), in float32 even under autocast.

    Layer 0 is linear unless `linear_dim` is 0, layer 1 is BatchNorm if `norm`, and layer 2 is ReLU if `relu`.
    """

    def __init__(self, channels: int, linear_dim: int, *, norm: bool, relu: bool) -> None:
        self.feature_dim = linear_dim or channels
        super().__init__(
            nn.Linear(channels, linear_dim) if linear_dim else nn.Identity(),
            nn.BatchNorm1d(self.feature_dim) if norm else nn.Identity(),
            nn.ReLU() if relu else nn.Identity(),
        )

    def forward(self, features: Tensor) -> Tensor:
        device_type = features.device.type
        has_autocast = torch.amp.is_autocast_available(device_type) and torch.is_autocast_enabled(device_type)
        with torch.autocast(device_type, enabled=False) if has_autocast else nullcontext():
            return super().forward(features)

"""The interface that a network requires of its backbone."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

EMBEDDING_REDUCTION = 0  # marks a last output that is an embedding (B, C) and has no positions
GEM_POWER, GEM_MIN_ACTIVATION = 3, 1e-6


class FeatureInfo(NamedTuple):
    """The shape of one stage's feature maps, as in timm's `feature_info`."""

    channels: int
    reduction: int  # the stride relative to the input, or EMBEDDING_REDUCTION

    @property
    def is_embedding(self) -> bool:
        return self.reduction == EMBEDDING_REDUCTION


class Backbone(nn.Module, ABC):
    """A stem and a sequence of stages. The network applies camera styles between the two, and pools the stages.

    >>> class TinyBackbone(Backbone):
    ...     def __init__(self, width: int = 8) -> None:
    ...         super().__init__()
    ...         self.stem, self.stage = nn.Conv2d(3, width, 4, 4), nn.Conv2d(width, 2 * width, 2, 2)
    ...         self.feature_info = [FeatureInfo(channels=2 * width, reduction=8)]
    ...
    ...     def forward_stem(self, images):
    ...         return self.stem(images).relu()
    ...
    ...     def forward_stages(self, maps):
    ...         yield self.stage(maps).relu()
    >>> [tuple(maps.shape) for maps in TinyBackbone()(torch.zeros(1, 3, 64, 32))]
    [(1, 16, 8, 4)]
    """

    feature_info: Sequence[FeatureInfo]  # one entry for each tensor that `forward_stages` yields
    family = ""  # of a built-in backbone: its file of default settings in configs/families

    @abstractmethod
    def forward_stem(self, images: Tensor) -> Tensor:
        """Return shallow feature maps (B, C, h, w) of normalised `images` (B, 3, H, W)."""

    @abstractmethod
    def forward_stages(self, maps: Tensor) -> Iterator[Tensor]:
        """Yield the feature maps (B, C, h, w) of each stage in order, given the output `maps` of the stem.

        The last output may be an embedding (B, C), which the network takes as it is, without pooling.
        """

    def forward(self, images: Tensor) -> list[Tensor]:
        return list(self.forward_stages(self.forward_stem(images)))

    def group_parameters_by_depth(self) -> list[list[nn.Parameter]]:
        """Return the parameters of each layer, from the first to the last, for `layer_decay` and `frozen_layers`."""
        return [parameters for child in self.children() if (parameters := list(child.parameters()))]

    def fuse_for_inference(self, dtype: torch.dtype) -> None:
        """Optimise this evaluation-mode copy in place for computing in `dtype`. By default, nothing changes."""

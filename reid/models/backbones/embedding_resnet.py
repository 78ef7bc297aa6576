"""A ResNet with the layers that FastReID and torchreid add to it, up to their embedding."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from reid.models.backbones.base import EMBEDDING_REDUCTION, GEM_POWER, FeatureInfo
from reid.models.backbones.embedding_head import EmbeddingHead
from reid.models.backbones.pooling import pool_gem
from reid.models.backbones.resnet import ResNet


class NonLocalBlock(nn.Module):
    """The dot-product non-local block of Wang et al. (2018), with the paper's names for its projections."""

    def __init__(self, channels: int, inner_channels: int) -> None:
        super().__init__()
        self.theta, self.phi, self.g = (nn.Conv2d(channels, inner_channels, 1) for _ in range(3))
        self.W = nn.Sequential(nn.Conv2d(inner_channels, channels, 1), nn.BatchNorm2d(channels))

    def forward(self, maps: Tensor) -> Tensor:
        queries, keys, values = (projection(maps).flatten(2) for projection in (self.theta, self.phi, self.g))
        # With no softmax the product is associative, so the matrix over all pairs of positions is never formed.
        context = values @ keys.transpose(1, 2) / keys.shape[2]
        return maps + self.W((context @ queries).unflatten(2, maps.shape[2:]))


class EmbeddingResNet(ResNet):
    """Yields the maps of the four stages, and then the embedding.

    `non_local_counts` says, per stage, how many of its last blocks a non-local block follows. With `ceil_pooling`, the
    stem's max pooling pads at the bottom and the right only. `gem` pools by GeM with a learned power, in place of the
    mean. `embedding_dim`, `norm` and `relu` describe the `EmbeddingHead`.
    """

    family = "convnet"

    def __init__(
        self,
        name: str,
        channels: int,
        ibn: str,
        last_stride: int,
        last_dilation: int,
        *,
        non_local_counts: Sequence[int] = (0, 0, 0, 0),
        non_local_channels: int = 1,
        ceil_pooling: bool = False,
        gem: bool = False,
        embedding_dim: int = 0,
        norm: bool = False,
        relu: bool = False,
    ) -> None:
        super().__init__(name, channels, ibn, last_stride, last_dilation)
        if ceil_pooling:
            self.maxpool = nn.MaxPool2d(3, stride=2, ceil_mode=True)
        for number, (count, stage) in enumerate(zip(non_local_counts, self.feature_info, strict=True), 1):
            if not 0 <= count <= len(list(self.get_submodule(f"layer{number}").children())):
                raise ValueError(f"stage {number} of {name} cannot have {count} non-local blocks")
            blocks = [NonLocalBlock(stage.channels, non_local_channels) for _ in range(count)]
            self.add_module(f"NL_{number}", nn.ModuleList(blocks))
        self.gem_power = nn.Parameter(torch.full((1,), float(GEM_POWER))) if gem else None
        self.fc = EmbeddingHead(self.feature_info[-1].channels, embedding_dim, norm=norm, relu=relu)
        self.feature_info = [*self.feature_info, FeatureInfo(self.fc.feature_dim, EMBEDDING_REDUCTION)]

    def forward_stages(self, maps: Tensor) -> Iterator[Tensor]:
        for number in (1, 2, 3, 4):
            blocks = list(self.get_submodule(f"layer{number}").children())
            non_local_blocks = list(self.get_submodule(f"NL_{number}").children())
            first_non_local_index = len(blocks) - len(non_local_blocks)
            for index, block in enumerate(blocks):
                maps = block(maps)
                if index >= first_non_local_index:
                    maps = non_local_blocks[index - first_non_local_index](maps)
            yield maps
        yield self.fc(self._pool(maps.float()))

    def _pool(self, maps: Tensor) -> Tensor:
        return maps.mean((2, 3)) if self.gem_power is None else pool_gem(maps, self.gem_power).flatten(1)

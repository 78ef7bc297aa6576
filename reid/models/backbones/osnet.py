"""OSNet (Zhou et al. 2019), plain, with IBN, or with AIN (Zhou et al. 2021). The weight names are torchreid's."""

from collections import OrderedDict
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from reid.models.backbones.base import EMBEDDING_REDUCTION, Backbone, FeatureInfo
from reid.models.backbones.embedding_head import EmbeddingHead
from reid.models.backbones.fusion import fold_batch_norms

type InstanceNormPosition = Literal["none", "branch", "output"]

WIDTH_MULTIPLIERS = {"x0_25": 0.25, "x0_5": 0.5, "x0_75": 0.75, "x1_0": 1.0}
FULL_WIDTH_CHANNELS = (64, 256, 384, 512)  # of the stem and the three stages
STAGE_REDUCTIONS = (8, 16, 16)
BOTTLENECK_REDUCTION, GATE_REDUCTION = 4, 16
# Where each of the six blocks has an InstanceNorm: on its residual branch, or on its output after the sum.
INSTANCE_NORM_POSITIONS: dict[str, tuple[InstanceNormPosition, ...]] = {
    "plain": ("none",) * 6,
    "ibn": ("output", "output", "none", "none", "none", "none"),
    "ain": ("branch", "branch", "none", "branch", "branch", "none"),
}
# name: (width multiplier, variant)
OSNET_LAYOUTS = {
    f"osnet_{variant}_{width}".replace("_plain", ""): (multiplier, variant)
    for variant in INSTANCE_NORM_POSITIONS
    for width, multiplier in WIDTH_MULTIPLIERS.items()
}


class ChannelsLastInstanceNorm2d(nn.InstanceNorm2d):
    """Returns channels-last maps, so that the layers after it stay in that layout."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, affine=True)

    def forward(self, maps: Tensor) -> Tensor:
        # An exporter would trace the later layers' handling of this layout into index operations.
        layout = torch.contiguous_format if torch.compiler.is_exporting() else torch.channels_last
        return super().forward(maps).contiguous(memory_format=layout)


def _build_sequence(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


def _build_pointwise(in_channels: int, out_channels: int, *, norm: bool = True, relu: bool = True) -> nn.Sequential:
    return _build_sequence(
        conv=nn.Conv2d(in_channels, out_channels, 1, bias=False),
        bn=nn.BatchNorm2d(out_channels) if norm else nn.Identity(),
        relu=nn.ReLU(inplace=True) if relu else nn.Identity(),
    )


def _build_lite_convolution(channels: int) -> nn.Sequential:
    """Build the paper's Lite 3 x 3 layer: a pointwise and then a depthwise convolution."""
    return _build_sequence(
        conv1=nn.Conv2d(channels, channels, 1, bias=False),
        conv2=nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False),
        bn=nn.BatchNorm2d(channels),
        relu=nn.ReLU(inplace=True),
    )


class AggregationGate(nn.Module):
    """Sums the streams, each weighted per channel by a two-layer network that runs once for all of them."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fc1 = nn.Conv2d(channels, channels // GATE_REDUCTION, 1)
        self.fc2 = nn.Conv2d(channels // GATE_REDUCTION, channels, 1)

    def forward(self, streams: list[Tensor]) -> Tensor:
        means = torch.cat([F.adaptive_avg_pool2d(stream, 1) for stream in streams], 2)  # (B, C, stream count, 1)
        all_weights = self.fc2(self.fc1(means).relu()).sigmoid()
        # Without a channel stride of 1, the products below are neither vectorised nor channels-last.
        weights = [weight.contiguous() for weight in all_weights.split(1, 2)]
        total = streams[0] * weights[0]
        for stream, weight in zip(streams[1:], weights[1:], strict=True):
            total.addcmul_(stream, weight)
        return total


class OmniScaleBlock(nn.Module):
    """A residual bottleneck whose four streams have one to four Lite 3 x 3 layers."""

    def __init__(self, in_channels: int, out_channels: int, instance_norm: InstanceNormPosition) -> None:
        super().__init__()
        channels, self.instance_norm = out_channels // BOTTLENECK_REDUCTION, instance_norm
        self.conv1 = _build_pointwise(in_channels, channels)
        self.conv2a = _build_lite_convolution(channels)
        self.conv2b, self.conv2c, self.conv2d = (
            nn.Sequential(*(_build_lite_convolution(channels) for _ in range(depth))) for depth in (2, 3, 4)
        )
        self.gate = AggregationGate(channels)
        self.conv3 = _build_pointwise(channels, out_channels, norm=instance_norm != "branch", relu=False)
        self.downsample: nn.Module = nn.Identity()
        if in_channels != out_channels:
            self.downsample = _build_pointwise(in_channels, out_channels, relu=False)
        self.IN = nn.Identity() if instance_norm == "none" else ChannelsLastInstanceNorm2d(out_channels)

    def forward(self, maps: Tensor) -> Tensor:
        reduced = self.conv1(maps)
        streams = [stream(reduced) for stream in (self.conv2a, self.conv2b, self.conv2c, self.conv2d)]
        residual = self.conv3(self.gate(streams))
        if self.instance_norm == "branch":
            return self.IN(residual).add_(self.downsample(maps)).relu_()
        return self.IN(residual.add_(self.downsample(maps))).relu_()


class OSNet(Backbone):
    """Yields the maps of three stages, and then the embedding. `relu` keeps the ReLU that ends the authors' head."""

    family = "osnet"

    def __init__(self, name: str, *, embedding_dim: int = 512, relu: bool = False) -> None:
        super().__init__()
        width_multiplier, variant = OSNET_LAYOUTS[name]
        channels = [int(count * width_multiplier) for count in FULL_WIDTH_CHANNELS]
        stem_norm = nn.BatchNorm2d(channels[0]) if variant == "plain" else ChannelsLastInstanceNorm2d(channels[0])
        self.conv1 = _build_sequence(conv=nn.Conv2d(3, channels[0], 7, stride=2, padding=3, bias=False), bn=stem_norm)
        positions = iter(INSTANCE_NORM_POSITIONS[variant])
        self.conv2, self.conv3, self.conv4 = (
            nn.Sequential(
                OmniScaleBlock(in_channels, out_channels, next(positions)),
                OmniScaleBlock(out_channels, out_channels, next(positions)),
            )
            for in_channels, out_channels in pairwise(channels)
        )
        for stage, out_channels in ((self.conv2, channels[1]), (self.conv3, channels[2])):
            stage.append(nn.Sequential(_build_pointwise(out_channels, out_channels), nn.AvgPool2d(2)))
        self.conv5 = _build_pointwise(channels[3], channels[3])
        self.fc = EmbeddingHead(channels[3], embedding_dim, norm=True, relu=relu)
        self.feature_info = [
            *map(FeatureInfo, channels[1:], STAGE_REDUCTIONS),
            FeatureInfo(self.fc.feature_dim, EMBEDDING_REDUCTION),
        ]

    def forward_stem(self, images: Tensor) -> Tensor:
        # Pooling before the ReLU gives the same values as after it, with a quarter of the ReLU's work.
        return F.max_pool2d(self.conv1(images), 3, stride=2, padding=1).relu_()

    def forward_stages(self, maps: Tensor) -> Iterator[Tensor]:
        yield (maps := self.conv2(maps))
        yield (maps := self.conv3(maps))
        yield (maps := self.conv5(self.conv4(maps)))
        yield self.fc(maps.float().mean((2, 3)))

    def fuse_for_inference(self, dtype: torch.dtype) -> None:
        fold_batch_norms(self, dtype)

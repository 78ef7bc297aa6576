"""ResNet (He et al. 2016), plain or with IBN-a or IBN-b. The weight names are those of torchvision and IBN-Net."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from reid.models.backbones.base import Backbone, FeatureInfo
from reid.models.backbones.fusion import fold_batch_norms
from reid.models.backbones.ibn import IBN
from reid.models.backbones.subsampling import replace_unsafe_convolutions

# name: (blocks in each stage, whether they are bottlenecks)
RESNET_LAYOUTS = {
    "resnet10": ((1, 1, 1, 1), False),
    "resnet18": ((2, 2, 2, 2), False),
    "resnet34": ((3, 4, 6, 3), False),
    "resnet50": ((3, 4, 6, 3), True),
    "resnet101": ((3, 4, 23, 3), True),
    "resnet152": ((3, 8, 36, 3), True),
}


def _make_conv(in_channels: int, out_channels: int, kernel_size: int, stride: int = 1, dilation: int = 1) -> nn.Conv2d:
    padding = dilation * (kernel_size // 2)
    layer = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, dilation, bias=False)
    if not layer.weight.is_meta:  # on the meta device, this would only import torch's symbolic shapes, which is slow
        nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return layer


class ResidualBlock(nn.Module):
    """A basic block if `mid_channels` equals `out_channels`, and otherwise a bottleneck."""

    def __init__(
        self,
        in_channels: int,
        mid_channels: int,
        out_channels: int,
        stride: int,
        dilation: int,
        has_ibn_a: bool,
        has_ibn_b: bool,
    ) -> None:
        super().__init__()
        self.is_bottleneck = out_channels != mid_channels
        if self.is_bottleneck:
            self.conv1 = _make_conv(in_channels, mid_channels, 1)
        else:
            self.conv1 = _make_conv(in_channels, mid_channels, 3, stride, dilation)
        self.bn1 = IBN(mid_channels) if has_ibn_a else nn.BatchNorm2d(mid_channels)
        self.conv2 = _make_conv(mid_channels, mid_channels, 3, stride if self.is_bottleneck else 1, dilation)
        self.bn2 = nn.BatchNorm2d(mid_channels)
        if self.is_bottleneck:
            self.conv3 = _make_conv(mid_channels, out_channels, 1)
            self.bn3 = nn.BatchNorm2d(out_channels)
        self.downsample: nn.Module = nn.Identity()
        if stride != 1 or in_channels != out_channels:
            self.downsample = nn.Sequential(
                _make_conv(in_channels, out_channels, 1, stride), nn.BatchNorm2d(out_channels)
            )
        self.IN = nn.InstanceNorm2d(out_channels, affine=True) if has_ibn_b else nn.Identity()

    def forward(self, maps: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu_()))
        if self.is_bottleneck:
            residual = self.bn3(self.conv3(residual.relu_()))
        return self.IN(residual.add_(self.downsample(maps))).relu_()


class ResNet(Backbone):
    """A stem of `channels` channels and four stages. `ibn` is `a`, `b` or `none`."""

    def __init__(self, name: str, channels: int, ibn: str, last_stride: int, last_dilation: int) -> None:
        super().__init__()
        depths, has_bottlenecks = RESNET_LAYOUTS[name]
        self.conv1 = _make_conv(3, channels, 7, stride=2)
        self.bn1 = nn.InstanceNorm2d(channels, affine=True) if ibn == "b" else nn.BatchNorm2d(channels)
        self.maxpool = nn.MaxPool2d(3, stride=2, padding=1)
        feature_info, in_channels, reduction = [], channels, 4
        for stage_index, (depth, stride) in enumerate(zip(depths, (1, 2, 2, last_stride), strict=True)):
            mid_channels = channels * 2**stage_index
            out_channels = mid_channels * (4 if has_bottlenecks else 1)
            blocks = [
                ResidualBlock(
                    out_channels if block_index else in_channels,
                    mid_channels,
                    out_channels,
                    stride=1 if block_index else stride,
                    dilation=last_dilation if stage_index == 3 else 1,
                    has_ibn_a=ibn == "a" and stage_index < 3,
                    has_ibn_b=ibn == "b" and stage_index < 2 and block_index == depth - 1,
                )
                for block_index in range(depth)
            ]
            self.add_module(f"layer{stage_index + 1}", nn.Sequential(*blocks))
            in_channels, reduction = out_channels, reduction * stride
            feature_info.append(FeatureInfo(out_channels, reduction))
        self.feature_info = feature_info
        replace_unsafe_convolutions(self)

    def forward_stem(self, images: Tensor) -> Tensor:
        # Pooling first gives the same values as ReLU first, with a quarter of the ReLU's work.
        return self.maxpool(self.bn1(self.conv1(images))).relu_()

    def forward_stages(self, maps: Tensor) -> Iterator[Tensor]:
        for stage_number in (1, 2, 3, 4):
            maps = self.get_submodule(f"layer{stage_number}")(maps)
            yield maps

    def fuse_for_inference(self, dtype: torch.dtype) -> None:
        fold_batch_norms(self, dtype)

"""The vision transformer of TransReID (He et al. 2021): timm's, with overlapping patches or a convolutional stem."""

from collections.abc import Sequence
from typing import Any

from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from reid.models.backbones.ibn import IBN
from reid.models.backbones.timm_backbone import TimmBackbone

CHANNELS_PER_HEAD, MAX_DEPTH = 64, 100
CONV_STEM_CHANNELS, CONV_STEM_STRIDE = 64, 2


def compute_grid_size(size: Sequence[int], patch_size: int, stride: int) -> tuple[int, int]:
    """Return the number of rows and of columns of patches in an image of `size`."""
    return (size[0] - patch_size) // stride + 1, (size[1] - patch_size) // stride + 1


class PatchEmbedding(nn.Module):
    """Maps images (B, 3, H, W) to tokens (B, N, `dim`). `conv_stem` adds the IBN stem (ICS) of Luo et al. (2021)."""

    def __init__(self, size: tuple[int, int], dim: int, patch_size: int, stride: int, conv_stem: bool) -> None:
        super().__init__()
        self.grid_size = compute_grid_size(size, patch_size, stride)
        self.num_patches = self.grid_size[0] * self.grid_size[1]
        self.conv, in_channels = nn.Sequential(), 3
        if conv_stem:
            for kernel_size, conv_stride, norm in ((7, CONV_STEM_STRIDE, IBN), (3, 1, IBN), (3, 1, nn.BatchNorm2d)):
                conv = nn.Conv2d(
                    in_channels, CONV_STEM_CHANNELS, kernel_size, conv_stride, kernel_size // 2, bias=False
                )
                self.conv.extend([conv, norm(CONV_STEM_CHANNELS), nn.ReLU(inplace=True)])
                in_channels = CONV_STEM_CHANNELS
            patch_size, stride = patch_size // CONV_STEM_STRIDE, stride // CONV_STEM_STRIDE
        self.proj = nn.Conv2d(in_channels, dim, patch_size, stride)

    def forward(self, images: Tensor) -> Tensor:
        return self.proj(self.conv(images)).flatten(2).transpose(1, 2)


def build_vit(
    size: tuple[int, int],
    *,
    dim: int = 384,
    depth: int = 12,
    patch_size: int = 16,
    stride: int = 16,
    conv_stem: bool = False,
) -> TimmBackbone:
    """Return a ViT whose embedding is its class token. The defaults give ViT-S/16."""
    if depth > MAX_DEPTH:
        raise ValueError(f"depth must be at most {MAX_DEPTH}")

    def build_patch_embedding(**_: Any) -> PatchEmbedding:
        return PatchEmbedding(size, dim, patch_size, stride, conv_stem)

    model = VisionTransformer(
        img_size=size,
        patch_size=patch_size,
        num_classes=0,
        embed_dim=dim,
        depth=depth,
        num_heads=dim // CHANNELS_PER_HEAD,
        embed_layer=build_patch_embedding,
    )
    return TimmBackbone(model, size)

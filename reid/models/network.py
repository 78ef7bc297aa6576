"""The re-identification network: backbone, pooling, neck and projection."""

import copy
import math
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from reid.config.plugins import BACKBONES
from reid.models.architecture import Architecture
from reid.models.backbones.base import GEM_MIN_ACTIVATION, GEM_POWER, FeatureInfo
from reid.models.backbones.factory import build_backbone
from reid.models.backbones.pooling import pool_stripes_for_export
from reid.runtime import distributed
from reid.utils.errors import ReidError
from reid.utils.process_group import get_world_size

NORM_MOMENTUM = 0.1


def pool_stripes(maps: Tensor, stripe_count: int, pooling: str) -> Tensor:
    """Pool each horizontal stripe of `maps` (B, C, H, W) by its mean or by GeM (Radenović et al. 2018).

    Returns (B, C x `stripe_count`). Stripes overlap by a row where `stripe_count` does not divide H.
    """
    height = maps.shape[2]
    row_ranges = [
        (index * height // stripe_count, math.ceil((index + 1) * height / stripe_count))
        for index in range(stripe_count)
    ]
    if torch.compiler.is_exporting():
        return pool_stripes_for_export(maps, row_ranges, pooling)
    values = maps.float().clamp(min=GEM_MIN_ACTIVATION) ** GEM_POWER if pooling == "gem" else maps.float()
    row_means = values.mean(3)
    pooled = torch.stack([row_means[:, :, top:bottom].mean(2) for top, bottom in row_ranges], 2).flatten(1)
    return pooled ** (1 / GEM_POWER) if pooling == "gem" else pooled


class Network(nn.Module):
    """Maps RGB images (B, 3, H, W) in [0, 1] to float32 features (B, `feature_dim`), which are not of unit length.

    `load_network` returns one. Our own losses take the output of `projection`.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.bf16 = self.is_fused = False
        self.backbone = build_backbone(architecture)
        self.stripe_counts = _align_stripe_counts(architecture.bands, self.backbone.feature_info)
        self.feature_dim = sum(
            stripe_count * stage.channels
            for stripe_count, stage in zip(self.stripe_counts, self.backbone.feature_info, strict=True)
        )
        self.training_feature_dim = architecture.projection or self.feature_dim
        self.neck: nn.Module = nn.Identity()
        if architecture.neck:
            self.neck = nn.BatchNorm1d(self.feature_dim)
            self.neck.bias.requires_grad_(False)  # features stay centred on the origin, where cosines are measured
        self.projection: nn.Module = nn.Identity()
        if architecture.projection:
            self.projection = nn.Sequential(
                nn.Linear(self.feature_dim, architecture.projection), nn.BatchNorm1d(architecture.projection)
            )
        self.register_normalization()

    def register_normalization(self) -> None:
        """Create the buffers `mean` and `std`, which come from the architecture and are in no state dict."""
        self.register_buffer("mean", torch.tensor(self.architecture.mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(self.architecture.std).view(3, 1, 1), persistent=False)

    def to_device(self, device: torch.device, bf16: bool = False) -> Self:
        """Move to `device`, channels-last. With `bf16` the backbone computes in it; the weights stay float32."""
        self.bf16 = bf16
        return self.to(device).to(memory_format=torch.channels_last)

    @property
    def device(self) -> torch.device:
        return self.mean.device

    @property
    def has_imported_head(self) -> bool:
        """Whether the features are the backbone's own embedding and nothing else, as in an imported checkpoint."""
        is_embedding_only = self.backbone.feature_info[-1].is_embedding and sum(self.stripe_counts) == 1
        return is_embedding_only and not (self.architecture.neck or self.architecture.projection)

    def _make_autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type if self.bf16 else "cpu", torch.bfloat16, enabled=self.bf16)

    def normalize_images(self, images: Tensor) -> Tensor:
        return (images - self.mean).div_(self.std)

    def forward_stem(self, images: Tensor) -> Tensor:
        """Return the stem's feature maps, whose statistics depend more on the camera than on the identity."""
        with self._make_autocast():
            return self.backbone.forward_stem(self.normalize_images(images))

    def forward_features(self, images: Tensor) -> list[Tensor]:
        """Return the output of each stage of the backbone for `images`, as `backbone.feature_info` describes them."""
        with self._make_autocast():
            return self.backbone(self.normalize_images(images))

    def forward(self, images: Tensor, style_scale: Tensor | None = None, style_shift: Tensor | None = None) -> Tensor:
        """Return the features of `images`. `style_scale` and `style_shift` transform each image's stem output."""
        stem_maps = self.forward_stem(images)
        if style_scale is not None and style_shift is not None:
            styled_maps = (stem_maps * style_scale + style_shift).to(stem_maps.dtype)
            stem_maps = styled_maps.contiguous(memory_format=torch.channels_last)
        # Each stage is pooled in float32 before the next one runs, so inference holds one stage's maps at a time.
        stage_outputs, pooled_stages = iter(self.backbone.forward_stages(stem_maps)), []
        for stripe_count in self.stripe_counts:
            with self._make_autocast():
                maps = next(stage_outputs)
            if maps.ndim == 2:
                pooled_stages.append(maps.float())
            elif stripe_count:
                pooled_stages.append(pool_stripes(maps, stripe_count, self.architecture.pooling))
        return self.neck(torch.cat(pooled_stages, 1))

    def compute_training_features(self, images: Tensor, norm_group_size: int, style: tuple[Tensor, ...] = ()) -> Tensor:
        """Return the projected features of `images`, with BatchNorm over at most `norm_group_size` of them at a time.

        `style` is empty, or the scale and shift of `forward`. Each rank computes a shard of the groups, and all ranks
        gather the result.
        """
        groups_per_rank = math.ceil(len(images) / (norm_group_size * get_world_size()))
        group_count = groups_per_rank * get_world_size()
        groups = list(zip(*(tensor.tensor_split(group_count) for tensor in (images, *style)), strict=True))
        batch_norms = [module for module in self.modules() if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)]
        local_features = []
        for group_number, group in enumerate(groups[distributed.get_shard_slice(group_count)], 1):
            for batch_norm in batch_norms:
                batch_norm.momentum = _get_group_momentum(group_number, groups_per_rank)
            local_features.append(self.projection(self(*group)))
        group_sizes = [len(group[0]) for group in groups]
        row_counts = [
            sum(group_sizes[start : start + groups_per_rank]) for start in range(0, group_count, groups_per_rank)
        ]
        return distributed.gather_rows(torch.cat(local_features), row_counts)

    def fuse_for_inference(self) -> Self:
        """Return a copy for embedding only, whose backbone has fused its layers."""
        if self.is_fused:
            return self
        network = copy.deepcopy(self).eval().requires_grad_(False)
        network.backbone.fuse_for_inference(torch.bfloat16 if self.bf16 else torch.float32)
        network.is_fused = True
        return network


def build_unloaded_network(architecture: Architecture) -> Network:
    """Return a network whose weights are placeholders, without drawing from torch's global generator.

    A built-in backbone is on the meta device. A timm model or a plugin is on the CPU, since its constructor may read
    tensor values or create buffers that no state dict restores.
    """
    device_type = "meta" if architecture.backbone in BACKBONES.builtin_names else "cpu"
    with torch.random.fork_rng(devices=[]), torch.device(device_type):
        return Network(architecture)


def _align_stripe_counts(bands: tuple[int, ...], feature_info: Sequence[FeatureInfo]) -> tuple[int, ...]:
    """Return one stripe count per stage. The last entry of `bands` belongs to the last stage; an embedding has 1."""
    stage_count = len(feature_info)
    if any(bands[:-stage_count]):
        raise ReidError(
            f"model.bands {list(bands)} pools more stages than the backbone's {stage_count}. Give at most "
            f"{stage_count} entries."
        )
    stripe_counts = ((0,) * stage_count + bands)[-stage_count:]
    return (*stripe_counts[:-1], 1) if feature_info[-1].is_embedding else stripe_counts


def _get_group_momentum(group_number: int, group_count: int) -> float:
    """Return the BatchNorm momentum for group `group_number`, counted from 1.

    The `group_count` updates then add up to one update with NORM_MOMENTUM toward the mean of the groups' statistics.
    """
    return NORM_MOMENTUM / (group_count * (1 - NORM_MOMENTUM) + group_number * NORM_MOMENTUM)

"""Activation maps of a late stage of the backbone."""

import torch
from torch import Tensor
from torch.nn import functional as F

from reid.models.network import Network

MIN_COLUMN_COUNT = 4


@torch.no_grad()
def compute_activation_maps(network: Network, images: Tensor) -> Tensor:
    """Return heat maps (B, H, W) in [0, 1] for `images` (B, 3, H, W), given a float32 `network`.

    A stage's cells are not symmetric about the image's centre: the first column lies on the left edge, where it sees
    mostly padding, and the last lies a whole stride from the right edge. With two columns, the right half would always
    be the brighter one. The maps therefore come from the last stage with MIN_COLUMN_COUNT columns, and are averaged
    with those of the mirrored images.
    """
    height, width = images.shape[2:]
    strides = [stage.reduction for stage in network.backbone.feature_info if not stage.is_embedding]
    stage_index = max((index for index, stride in enumerate(strides) if width >= MIN_COLUMN_COUNT * stride), default=0)

    def compute_energy(inputs: Tensor) -> Tensor:
        maps = network.eval().forward_features(inputs)[stage_index]
        return align_to_input(maps.square().mean(1, keepdim=True), strides[stage_index], (height, width))[:, 0]

    energy = compute_energy(images) + compute_energy(images.flip(-1)).flip(-1)
    energy = energy - energy.amin((1, 2), keepdim=True)
    return energy / energy.amax((1, 2), keepdim=True).clamp(min=1e-12)


def align_to_input(maps: Tensor, stride: int, size: tuple[int, int]) -> Tensor:
    """Resample `maps` (B, C, h, w) to the input's pixels.

    Every layer pads by its kernel's radius, dilated or not, so cell i is centred on pixel i x stride. Plain resizing
    would put it half a stride further down and to the right.
    """
    y, x = (
        (2 * torch.arange(pixel_count, device=maps.device) / stride + 1) / cell_count - 1
        for pixel_count, cell_count in zip(size, maps.shape[2:], strict=True)
    )
    grid = torch.stack(torch.meshgrid(x, y, indexing="xy"), -1).expand(len(maps), -1, -1, -1)
    return F.grid_sample(maps, grid, padding_mode="border", align_corners=False)

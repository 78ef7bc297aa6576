"""Generalised-mean pooling (GeM, Radenović et al. 2018)."""

import torch
from torch import Tensor

from reid.models.backbones.base import GEM_MIN_ACTIVATION, GEM_POWER

MIN_PEAK = 1e-3  # a normal number in float16, unlike GEM_MIN_ACTIVATION


def pool_gem(maps: Tensor, power: float | Tensor) -> Tensor:
    """Return the generalised mean (B, C, 1, 1) of `maps` (B, C, H, W).

    An exported graph may run in float16, where the cube of 41 overflows. There, each channel is first divided by its
    maximum, which does not change the result.
    """
    values = maps.clamp(min=GEM_MIN_ACTIVATION)
    if not torch.compiler.is_exporting():
        return (values**power).mean((2, 3), keepdim=True) ** (1 / power)
    peaks = values.amax((2, 3), keepdim=True).clamp(min=MIN_PEAK)
    return ((values / peaks) ** power).mean((2, 3), keepdim=True) ** (1 / power) * peaks


def pool_stripes_for_export(maps: Tensor, row_ranges: list[tuple[int, int]], pooling: str) -> Tensor:
    """Return the result of `pool_stripes`, by operations that are safe in float16 and correct in OpenCV 4."""
    stripes = [maps[:, :, top:bottom] for top, bottom in row_ranges]
    pooled = [
        pool_gem(stripe, GEM_POWER) if pooling == "gem" else stripe.mean((2, 3), keepdim=True) for stripe in stripes
    ]
    return torch.cat(pooled, 2).flatten(1)

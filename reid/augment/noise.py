"""Pixel noise. Each operation takes `images` (B, 3, H, W) in [0, 1], and the caller clamps the result."""

import torch
from torch import Tensor

from reid.augment.transform_params import TransformParams


def add_salt_noise(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` with a fraction of 0.05 * `params.magnitude` of the pixels set to white."""
    normal_quantile = torch.special.ndtri(0.05 * params.magnitude)
    return images.masked_fill(params.sample_noise(1, *images.shape[2:]) < normal_quantile, 1)


def add_gaussian_noise(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` plus normal noise with a standard deviation of 0.1 * `params.magnitude`."""
    return params.sample_noise(*images.shape[1:]).mul_(0.1 * params.magnitude).add_(images)

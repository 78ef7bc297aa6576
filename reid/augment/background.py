"""Background replacement, which assumes that the person is centred in the crop."""

import torch
from torch import Tensor

from reid.augment.transform_params import TransformParams

HEAD_HALF_WIDTH, TORSO_HALF_WIDTH, LEGS_HALF_WIDTH = 0.16, 0.34, 0.28  # fractions of the image width
SHOULDER_Y, HIP_Y = 0.16, 0.6  # fractions of the image height, from the top


def make_background_mask(images: Tensor) -> Tensor:
    """Return a soft mask (H, W) for `images` (B, C, H, W): 0 inside an average person's silhouette and 1 outside."""
    y, x = ((torch.arange(length, device=images.device) + 0.5) / length for length in images.shape[2:])
    below_shoulders = ((y - SHOULDER_Y) / 0.03).sigmoid()
    below_hips = ((y - HIP_Y) / 0.08).sigmoid()
    half_widths = (
        HEAD_HALF_WIDTH
        + (TORSO_HALF_WIDTH - HEAD_HALF_WIDTH) * below_shoulders
        + (LEGS_HALF_WIDTH - TORSO_HALF_WIDTH) * below_hips
    )
    signed_distances = (x - 0.5).abs() - half_widths[:, None]
    return (signed_distances / 0.04).sigmoid()


def replace_background(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` with a random image of the batch blended into the background, with opacity `params.magnitude`.

    That image is rolled by half its width, flipped vertically, and multiplied by a random gain per channel.
    """
    channel_log_gains = params.uniforms[:, 1:4, None, None] - 0.5
    gains = 2 ** (channel_log_gains + params.get_uniform(4) - 0.3)
    half_width = images.shape[3] // 2
    backgrounds = params.sample_batch_images().roll(half_width, 3).flip(2)
    backgrounds.mul_(gains).clamp_(max=1)
    opacity = params.magnitude * make_background_mask(images)
    return backgrounds.sub_(images).mul_(opacity).add_(images)  # linear interpolation, in place

"""Geometric transforms.

Each operation takes `images` (B, 3, H, W) in [0, 1] and their `params`, and returns new images that the caller clamps.
The ranges in the docstrings hold at magnitude 1.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from reid.augment.transform_params import TransformParams

FILL_VALUE = 0.5
MAX_SHEAR, MAX_TRANSLATION_FRACTION, MAX_ROTATION = 0.3, 150 / 331, math.radians(30)  # AutoAugment's ranges


def make_pixel_coordinates(images: Tensor) -> tuple[Tensor, Tensor]:
    """Return the x (W,) and y (H, 1) of the pixel centres of `images`, with the origin at the image centre."""
    y, x = (torch.arange(length, device=images.device) - (length - 1) / 2 for length in images.shape[2:])
    return x, y[:, None]


def resample_images(
    images: Tensor,
    x: Tensor,
    y: Tensor,
    *,
    reflect: bool = False,
    mode: str = "bilinear",
    fill_value: float = FILL_VALUE,
) -> Tensor:
    """Return `images` sampled in `mode` at the pixel coordinates `x` and `y`, which broadcast to (B, 1, H, W).

    The padding is a reflection if `reflect` is true, and `fill_value` otherwise.
    """
    height, width = images.shape[2:]
    normalized_coordinates = torch.broadcast_tensors(x / (width / 2), y / (height / 2))
    grid = torch.cat(normalized_coordinates, 1).permute(0, 2, 3, 1)
    if reflect:
        return F.grid_sample(images, grid, mode, padding_mode="reflection", align_corners=False)
    # `grid_sample` pads with zeros only, so `fill_value` is subtracted before and added after.
    return F.grid_sample(images - fill_value, grid, mode, align_corners=False).add_(fill_value)


def rotate_coordinates(x: Tensor, y: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    return x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos()


def apply_shear_x(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` sheared horizontally by 0.3 or -0.3."""
    x, y = make_pixel_coordinates(images)
    return resample_images(images, x + MAX_SHEAR * params.get_signed_magnitude() * y, y)


def apply_shear_y(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` sheared vertically by 0.3 or -0.3."""
    x, y = make_pixel_coordinates(images)
    return resample_images(images, x, y + MAX_SHEAR * params.get_signed_magnitude() * x)


def apply_translation_x(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` translated left or right by 45% of the width, rounded to whole pixels."""
    x, y = make_pixel_coordinates(images)
    offset = (MAX_TRANSLATION_FRACTION * images.shape[3] * params.get_signed_magnitude()).round()
    return resample_images(images, x + offset, y)


def apply_translation_y(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` translated up or down by 45% of the height, rounded to whole pixels."""
    x, y = make_pixel_coordinates(images)
    offset = (MAX_TRANSLATION_FRACTION * images.shape[2] * params.get_signed_magnitude()).round()
    return resample_images(images, x, y + offset)


def apply_rotation(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` rotated about their centre by 30 or -30 degrees."""
    x, y = make_pixel_coordinates(images)
    angle = MAX_ROTATION * params.get_signed_magnitude()
    return resample_images(images, *rotate_coordinates(x, y, angle))


def apply_zoom(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` scaled by a log-uniform factor from 1/1.4 to 1.4."""
    x, y = make_pixel_coordinates(images)
    scale = 1.4 ** params.sample_symmetric()
    return resample_images(images, x * scale, y * scale, reflect=True)


def apply_stretch(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` scaled by a log-uniform factor from 0.8 to 1.25 along x, and by its inverse along y."""
    x, y = make_pixel_coordinates(images)
    scale = 1.25 ** params.sample_symmetric()
    return resample_images(images, x * scale, y / scale, reflect=True)


def apply_perspective(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` under a random homography, in which an edge's depth differs from the centre's by up to 20%."""
    height, width = images.shape[2:]
    x, y = make_pixel_coordinates(images)
    tilt_x, tilt_y = (0.4 * params.sample_symmetric(2)).chunk(2, 1)
    depth = 1 + tilt_x * x / width + tilt_y * y / height
    return resample_images(images, x / depth, y / depth, reflect=True)


def apply_elastic_deformation(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` warped by a smooth random displacement field with a standard deviation of 2.5% of the height."""
    height, width = images.shape[2:]
    x, y = make_pixel_coordinates(images)
    control_points = params.sample_noise(2, 7, 4)
    displacement_field = F.interpolate(control_points, (height, width), mode="bicubic", align_corners=True)
    offset_x, offset_y = (0.025 * height * params.magnitude * displacement_field).chunk(2, 1)
    return resample_images(images, x + offset_x, y + offset_y, reflect=True)


def flip_and_shift_images(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` after a random horizontal flip and a random padded crop, computed in one resampling.

    `params.magnitude` is the padding as a fraction of the image height.
    """
    x, y = make_pixel_coordinates(images)
    offset_x, offset_y = (params.sample_symmetric(2) * images.shape[2]).round().chunk(2, 1)
    is_flipped = params.get_uniform(2) < 0.5
    return resample_images(images, torch.where(is_flipped, -x, x) + offset_x, y + offset_y)

"""Operations that erase regions by filling them with grey.

Each operation takes `images` (B, 3, H, W) in [0, 1] and their `params`, and returns new images. The ranges in the
docstrings hold at magnitude 1.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from reid.augment.geometry import FILL_VALUE, make_pixel_coordinates
from reid.augment.transform_params import TransformParams


def apply_cutout(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` with a random square of half their width erased (DeVries and Taylor 2017)."""
    height, width = images.shape[2:]
    box_size = params.magnitude * width / 2
    centre_x = (params.get_uniform(0) - 0.5) * width
    centre_y = (params.get_uniform(1) - 0.5) * height
    return _erase_box(images, centre_x, centre_y, box_size, box_size)


def apply_random_erasing(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` with a box of 2% to 33% of the area and aspect ratio 0.3 to 3.3 erased (Zhong et al. 2020)."""
    height, width = images.shape[2:]
    box_area = params.magnitude * (0.02 + 0.31 * params.get_uniform(0)) * height * width
    aspect_ratio = 3.3 ** (2 * params.get_uniform(1) - 1)
    box_width = (box_area / aspect_ratio).sqrt().clamp(max=width)
    box_height = (box_area * aspect_ratio).sqrt().clamp(max=height)
    centre_x = (params.get_uniform(2) - 0.5) * (width - box_width)
    centre_y = (params.get_uniform(3) - 0.5) * (height - box_height)
    return _erase_box(images, centre_x, centre_y, box_width, box_height)


def apply_coarse_dropout(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` with each cell of a 16 x 8 grid erased with probability 0.3."""
    cell_uniforms = torch.special.ndtr(params.sample_noise(1, 16, 8))  # the normal CDF makes normal noise uniform
    cell_mask = (cell_uniforms < 0.3 * params.magnitude).float()
    return images.masked_fill(F.interpolate(cell_mask, images.shape[2:]) > 0, FILL_VALUE)


def _erase_box(images: Tensor, centre_x: Tensor, centre_y: Tensor, box_width: Tensor, box_height: Tensor) -> Tensor:
    """Return `images` with one box each set to FILL_VALUE. The centre is in pixels from the image centre."""
    x, y = make_pixel_coordinates(images)
    is_inside_x = (x - centre_x).abs() < box_width / 2
    is_inside_y = (y - centre_y).abs() < box_height / 2
    return images.masked_fill(is_inside_x & is_inside_y, FILL_VALUE)

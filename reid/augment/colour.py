"""Operations on intensity and colour.

Each operation takes `images` (B, 3, H, W) in [0, 1] and their `params`, and returns new images that the caller clamps.
The ranges in the docstrings hold at magnitude 1.
"""

import torch
from torch import Tensor

from reid.augment.transform_params import TransformParams

MAX_ENHANCEMENT = 0.9
LEVEL_COUNT = 256
HAZE_INTENSITY = 0.7


def to_grayscale(images: Tensor) -> Tensor:
    """Return the ITU-R BT.601 luma (B, 1, H, W) of `images` (B, 3, H, W)."""
    red, green, blue = images[:, :1], images[:, 1:2], images[:, 2:]
    return (0.299 * red).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def enhance_images(images: Tensor, degenerate_images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` interpolated toward or extrapolated away from `degenerate_images`, as in `PIL.ImageEnhance`."""
    enhancement = MAX_ENHANCEMENT * params.get_signed_magnitude()
    return (images * (1 + enhancement)).sub_(degenerate_images * enhancement)


def _quantize_to_levels(images: Tensor) -> Tensor:
    """Return `images` as 8-bit levels from 0 to 255, in their floating-point dtype."""
    return (images * 255).round_()


def adjust_brightness(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` with the brightness multiplied by 0.1 or 1.9."""
    return enhance_images(images, images.new_zeros(()), params)


def adjust_contrast(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` with the difference from their mean luma multiplied by 0.1 or 1.9."""
    return enhance_images(images, to_grayscale(images).mean((2, 3), keepdim=True), params)


def adjust_saturation(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` with the saturation multiplied by 0.1 or 1.9."""
    return enhance_images(images, to_grayscale(images), params)


def invert_colours(images: Tensor, params: TransformParams) -> Tensor:
    """Return the negative of `images`. `params` has no effect."""
    return 1 - images


def apply_auto_contrast(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` with each non-constant channel rescaled to span [0, 1]. `params` has no effect."""
    minima, maxima = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
    is_constant = maxima <= minima
    return (images - minima.masked_fill(is_constant, 0)) / (maxima - minima).masked_fill(is_constant, 1)


def equalize_histogram(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` with each channel equalised as in `PIL.ImageOps.equalize`. `params` has no effect."""
    levels = _quantize_to_levels(images).long().flatten(2)
    # The histogram is float32, since integer division is not vectorised on a CPU. It is exact up to 2**24 pixels.
    histogram = levels.new_zeros(*levels.shape[:2], LEVEL_COUNT, dtype=torch.float32)
    histogram.scatter_add_(2, levels, histogram.new_ones(()).expand_as(levels))
    counts_below_level = histogram.cumsum(2).sub_(histogram)

    # As in Pillow, the pixels at the highest occupied level do not count toward the step between output levels.
    is_occupied = histogram.sign_()
    count_below_max_level = is_occupied.mul_(counts_below_level).amax(2, keepdim=True)
    pixels_per_level = count_below_max_level.div_(255).floor_()

    rounding_offset = (pixels_per_level / 2).floor_()
    lookup_table = counts_below_level.add_(rounding_offset).div_(pixels_per_level).floor_().to(images.dtype)
    identity_table = torch.arange(LEVEL_COUNT, dtype=images.dtype, device=images.device)
    lookup_table = lookup_table.where(pixels_per_level > 0, identity_table)
    return lookup_table.div_(255).gather(2, levels).view(images.shape)


def apply_solarize(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` with the levels from 256 * (1 - `params.magnitude`) upward inverted."""
    threshold = (LEVEL_COUNT * (1 - params.magnitude)).ceil()
    # This equals `levels >= threshold`. On a CPU, arithmetic is several times as fast as a boolean mask.
    inversion_weights = _quantize_to_levels(images).sub_(threshold - 1).clamp_(0, 1)
    return images.lerp(1 - images, inversion_weights)


def apply_solarize_add(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` with 110 added to the levels below 128."""
    return images + (images < 0.5) * params.magnitude * 110 / 255


def apply_posterize(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` with the 4 least significant of 8 bits cleared."""
    cleared_bit_count = (4 * params.magnitude).round()
    quantization_step = 2**cleared_bit_count
    return (_quantize_to_levels(images) / quantization_step).floor() * quantization_step / 255


def apply_sample_pairing(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` blended with 40% of a random image of the batch."""
    return images.lerp(params.sample_batch_images(), 0.4 * params.magnitude)


def adjust_exposure(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` multiplied by a log-uniform gain from 0.4 to 2.5."""
    return images * 2.5 ** params.sample_symmetric()


def decrease_exposure(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` multiplied by a log-uniform gain from 0.25 to 1."""
    return images * 4 ** -(params.magnitude * params.get_uniform(0))


def increase_exposure(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` multiplied by a log-uniform gain from 1 to 2.5."""
    return images * 2.5 ** (params.magnitude * params.get_uniform(0))


def apply_haze(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` blended with light grey, at a random opacity of up to 60%."""
    opacity = 0.6 * params.magnitude * params.get_uniform(0)
    return (images * (1 - opacity)).add_(HAZE_INTENSITY * opacity)


def apply_colour_cast(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` with each channel multiplied by a random gain from 0.7 to 1.3."""
    return images * (1 + 0.3 * params.sample_symmetric(3))


def shift_channels(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` with a random offset from -0.12 to 0.12 added to each channel."""
    return images + 0.12 * params.sample_symmetric(3)

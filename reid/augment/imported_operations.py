"""The operations of Fast AutoAugment and of timm's RandAugment, each with the meaning that its origin gives a level.

`params.magnitude` is that level, scaled to [0, 1]. It is not always a strength: at 0.5, Brightness changes nothing.
Policy files store the keys of IMPORTED_OPERATIONS, and no search proposes them.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from reid.augment import colour, filters
from reid.augment.geometry import (
    FILL_VALUE,
    MAX_ROTATION,
    MAX_SHEAR,
    make_pixel_coordinates,
    resample_images,
    rotate_coordinates,
)
from reid.augment.operations import OPERATIONS, Operation
from reid.augment.transform_params import TransformParams

FAST_AUTOAUGMENT_PREFIX, TIMM_PREFIX = "FastAutoAugment.", "timm."
MAX_TRANSLATION_FRACTION, MAX_TRANSLATION_PIXELS = 0.45, 10
MAX_CUTOUT_FRACTION, MAX_CUTOUT_PIXELS, CUTOUT_COLOUR = 0.2, 20, (125, 123, 114)
ENHANCEMENTS: dict[str, Operation] = {
    "Brightness": colour.adjust_brightness,
    "Color": colour.adjust_saturation,
    "Contrast": colour.adjust_contrast,
    "Sharpness": filters.adjust_sharpness,
}

# Maps the output's pixel coordinates x and y, a signed level and the image size to the input's coordinates.
type Warp = Callable[[Tensor, Tensor, Tensor, torch.Size], tuple[Tensor, Tensor]]

# Both origins shear about the top left corner, where our own operations shear about the centre.
WARPS: dict[str, Warp] = {
    "ShearX": lambda x, y, level, size: (x + MAX_SHEAR * level * (y + size[0] / 2), y),
    "ShearY": lambda x, y, level, size: (x, y + MAX_SHEAR * level * (x + size[1] / 2)),
    "TranslateX": lambda x, y, level, size: (x + MAX_TRANSLATION_FRACTION * size[1] * level, y),
    "TranslateY": lambda x, y, level, size: (x, y + MAX_TRANSLATION_FRACTION * size[0] * level),
    "TranslateXAbs": lambda x, y, level, size: (x + MAX_TRANSLATION_PIXELS * level, y),
    "TranslateYAbs": lambda x, y, level, size: (x, y + MAX_TRANSLATION_PIXELS * level),
    "Rotate": lambda x, y, level, size: rotate_coordinates(x, y, MAX_ROTATION * level),
}


def _map_level(operation: Operation, to_magnitude: Callable[[Tensor], Tensor]) -> Operation:
    """Return `operation` at the magnitude `to_magnitude(level)`."""
    return lambda images, params: operation(images, replace(params, magnitude=to_magnitude(params.magnitude)))


def _centre_level(operation: Operation) -> Operation:
    """Return `operation` with the levels 0, 0.5 and 1 as its magnitudes -1, 0 and 1."""
    return _map_level(operation, lambda level: 2 * level - 1)


def _fix_sign(operation: Operation) -> Operation:
    """Return `operation` without the random sign that `get_signed_magnitude` gives its magnitude."""
    return lambda images, params: operation(images, replace(params, uniforms=torch.ones_like(params.uniforms)))


def _posterize_to(get_kept_bit_count: Callable[[Tensor], Tensor]) -> Operation:
    return _map_level(colour.apply_posterize, lambda level: (8 - get_kept_bit_count(level)) / 4)


def _solarize_from(get_threshold: Callable[[Tensor], Tensor]) -> Operation:
    return _map_level(colour.apply_solarize, lambda level: 1 - get_threshold(level) / colour.LEVEL_COUNT)


def _apply_warp(images: Tensor, params: TransformParams, *, name: str, mode: str, fill_value: float) -> Tensor:
    x, y = WARPS[name](*make_pixel_coordinates(images), params.get_signed_magnitude(), images.shape[2:])
    return resample_images(images, x, y, mode=mode, fill_value=fill_value)


def _apply_cutout(images: Tensor, params: TransformParams, *, is_relative: bool) -> Tensor:
    """Return `images` with a random square filled. As in Pillow's `rectangle`, both of its corners are included."""
    height, width = images.shape[2:]
    box_size = params.magnitude * (MAX_CUTOUT_FRACTION * width if is_relative else MAX_CUTOUT_PIXELS)

    def make_axis_mask(length: int, uniform: Tensor) -> Tensor:
        start = (1 + (length - 1) * uniform - box_size / 2).clamp(min=0).floor()
        pixel_indices = torch.arange(length, device=images.device)
        return (pixel_indices >= start) & (pixel_indices <= start + box_size)

    mask = make_axis_mask(width, params.get_uniform(0)) & make_axis_mask(height, params.get_uniform(1)).mT
    if is_relative:
        mask &= box_size > 0
    channels = zip(images.split(1, 1), CUTOUT_COLOUR, strict=True)
    return torch.cat([channel.masked_fill(mask, value / 255) for channel, value in channels], 1)


def _make_fast_autoaugment_warp(name: str) -> Operation:
    return partial(_apply_warp, name=name, mode="nearest", fill_value=0.0)


def _make_timm_warp(name: str) -> Operation:
    return partial(_apply_warp, name=name, mode="bilinear", fill_value=FILL_VALUE)


_SHARED_OPERATIONS = {
    **{name: OPERATIONS[name] for name in ("AutoContrast", "Invert", "Equalize")},
    **{name: _centre_level(_fix_sign(operation)) for name, operation in ENHANCEMENTS.items()},
}
FAST_AUTOAUGMENT_OPERATIONS: dict[str, Operation] = {
    **_SHARED_OPERATIONS,
    **{name: _centre_level(_make_fast_autoaugment_warp(name)) for name in WARPS if not name.endswith("Abs")},
    **{name: _make_fast_autoaugment_warp(name) for name in WARPS if name.endswith("Abs")},
    "Solarize": _solarize_from(lambda level: (256 * level).ceil()),
    "Posterize": _posterize_to(lambda level: 4 + (4 * level).floor()),
    "Posterize2": _posterize_to(lambda level: (4 * level).floor()),
    "Cutout": partial(_apply_cutout, is_relative=True),
    "CutoutAbs": partial(_apply_cutout, is_relative=False),
}
TIMM_OPERATIONS: dict[str, Operation] = {
    **_SHARED_OPERATIONS,
    **{f"{name}Increasing": operation for name, operation in ENHANCEMENTS.items()},
    **{name: _make_timm_warp(name) for name in ("ShearX", "ShearY", "Rotate")},
    **{f"{name}Rel": _make_timm_warp(name) for name in ("TranslateX", "TranslateY")},
    "Solarize": _solarize_from(lambda level: (256 * level).floor()),
    "SolarizeIncreasing": _solarize_from(lambda level: 256 - (256 * level).floor()),
    "SolarizeAdd": colour.apply_solarize_add,
    "Posterize": _posterize_to(lambda level: (4 * level).floor()),
    "PosterizeIncreasing": _posterize_to(lambda level: 4 - (4 * level).floor()),
}
IMPORTED_OPERATIONS = {
    **{FAST_AUTOAUGMENT_PREFIX + name: operation for name, operation in FAST_AUTOAUGMENT_OPERATIONS.items()},
    **{TIMM_PREFIX + name: operation for name, operation in TIMM_OPERATIONS.items()},
}
ALL_OPERATIONS = OPERATIONS | IMPORTED_OPERATIONS

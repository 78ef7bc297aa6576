"""The registry of augmentation operations. Its keys are stored in policy files."""

from collections.abc import Callable

from torch import Tensor

from reid.augment import background, colour, filters, geometry, jpeg, noise, occlusion
from reid.augment.transform_params import TransformParams

Operation = Callable[[Tensor, TransformParams], Tensor]

# Each group lists AutoAugment's operations (Cubuk et al. 2019) first. Most others model differences between cameras.
PHOTOMETRIC: dict[str, Operation] = {
    "AutoContrast": colour.apply_auto_contrast,
    "Invert": colour.invert_colours,
    "Equalize": colour.equalize_histogram,
    "Solarize": colour.apply_solarize,
    "Posterize": colour.apply_posterize,
    "Contrast": colour.adjust_contrast,
    "Color": colour.adjust_saturation,
    "Brightness": colour.adjust_brightness,
    "Sharpness": filters.adjust_sharpness,
    "SolarizeAdd": colour.apply_solarize_add,
    "Exposure": colour.adjust_exposure,
    "Darken": colour.decrease_exposure,
    "Brighten": colour.increase_exposure,
    "Haze": colour.apply_haze,
    "ColorCast": colour.apply_colour_cast,
    "ChannelShift": colour.shift_channels,
    "Blur": filters.apply_gaussian_blur,
    "GaussianNoise": noise.add_gaussian_noise,
    "SaltNoise": noise.add_salt_noise,
    "LowResolution": filters.reduce_resolution,
    "JPEG": jpeg.apply_jpeg_compression,
}
SPATIAL: dict[str, Operation] = {
    "ShearX": geometry.apply_shear_x,
    "ShearY": geometry.apply_shear_y,
    "TranslateX": geometry.apply_translation_x,
    "TranslateY": geometry.apply_translation_y,
    "Rotate": geometry.apply_rotation,
    "Cutout": occlusion.apply_cutout,
    "SamplePairing": colour.apply_sample_pairing,
    "RandomErasing": occlusion.apply_random_erasing,
    "CoarseDropout": occlusion.apply_coarse_dropout,
    "Background": background.replace_background,
    "Zoom": geometry.apply_zoom,
    "Stretch": geometry.apply_stretch,
    "Perspective": geometry.apply_perspective,
    "Elastic": geometry.apply_elastic_deformation,
}
OPERATIONS = PHOTOMETRIC | SPATIAL

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps
from scipy.ndimage import gaussian_filter

from reid.augment.geometry import flip_and_shift_images
from reid.augment.occlusion import apply_random_erasing
from reid.augment.operations import OPERATIONS
from reid.augment.transform_params import UNIFORMS_PER_IMAGE, TransformParams

HEIGHT, WIDTH, GREY = 64, 32, (128, 128, 128)


def apply_pillow_affine(image, shear_x=0.0, shear_y=0.0, offset_x=0, offset_y=0):
    matrix = (1, shear_x, offset_x - shear_x * HEIGHT / 2, shear_y, 1, offset_y - shear_y * WIDTH / 2)
    return image.transform(image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR, fillcolor=GREY)


# Reference implementations. Each takes the signed magnitude.
PILLOW_OPERATIONS = {
    "ShearX": lambda image, magnitude: apply_pillow_affine(image, shear_x=0.3 * magnitude),
    "ShearY": lambda image, magnitude: apply_pillow_affine(image, shear_y=0.3 * magnitude),
    "TranslateX": lambda image, magnitude: apply_pillow_affine(image, offset_x=round(150 / 331 * WIDTH * magnitude)),
    "TranslateY": lambda image, magnitude: apply_pillow_affine(image, offset_y=round(150 / 331 * HEIGHT * magnitude)),
    "Rotate": lambda image, magnitude: image.rotate(30 * magnitude, Image.Resampling.BILINEAR, fillcolor=GREY),
    "AutoContrast": lambda image, magnitude: ImageOps.autocontrast(image),
    "Invert": lambda image, magnitude: ImageOps.invert(image),
    "Equalize": lambda image, magnitude: ImageOps.equalize(image),
    "Solarize": lambda image, magnitude: ImageOps.solarize(image, 256 * (1 - abs(magnitude))),
    "Posterize": lambda image, magnitude: ImageOps.posterize(image, 8 - round(4 * abs(magnitude))),
    "Contrast": lambda image, magnitude: ImageEnhance.Contrast(image).enhance(1 + 0.9 * magnitude),
    "Color": lambda image, magnitude: ImageEnhance.Color(image).enhance(1 + 0.9 * magnitude),
    "Brightness": lambda image, magnitude: ImageEnhance.Brightness(image).enhance(1 + 0.9 * magnitude),
    "Sharpness": lambda image, magnitude: ImageEnhance.Sharpness(image).enhance(1 + 0.9 * magnitude),
}


def make_params(images, magnitude, uniforms=None):
    uniforms = torch.rand(len(images), UNIFORMS_PER_IMAGE) if uniforms is None else uniforms
    return TransformParams(torch.as_tensor(magnitude).expand(len(images)).view(-1, 1, 1, 1), uniforms, images)


@pytest.mark.parametrize("name", PILLOW_OPERATIONS)
@pytest.mark.parametrize("magnitude", [-1.0, 0.0, 0.4, 1.0])
def test_operation_matches_pillow(name, magnitude, rng):
    image = Image.fromarray(rng.integers(30, 210, (HEIGHT, WIDTH, 3), dtype=np.uint8))
    images = torch.tensor(np.asarray(image)).permute(2, 0, 1)[None] / 255
    params = make_params(images, abs(magnitude), torch.full((1, UNIFORMS_PER_IMAGE), 0.1 if magnitude < 0 else 0.9))
    actual = OPERATIONS[name](images, params).clamp(0, 1)[0].permute(1, 2, 0).numpy() * 255
    errors = np.abs(actual - np.asarray(PILLOW_OPERATIONS[name](image, magnitude)))
    # At the border of a sheared or rotated image, our operations interpolate with the fill value and Pillow does not.
    assert np.quantile(errors, 0.9 if name in ("ShearX", "ShearY", "Rotate") else 1) <= 2


@pytest.mark.parametrize("name", OPERATIONS)
def test_operation_uses_per_image_magnitude_and_is_finite_for_constant_image(name):
    images = torch.cat([0.8 * torch.rand(3, 3, HEIGHT, WIDTH), torch.zeros(1, 3, HEIGHT, WIDTH)])
    params = make_params(images, torch.tensor([0.0, 0.5, 1.0, 1.0]))
    batched_output = OPERATIONS[name](images, params)
    single_outputs = [
        OPERATIONS[name](images[[index]], TransformParams(params.magnitude[[index]], params.uniforms[[index]], images))
        for index in range(4)
    ]
    torch.testing.assert_close(batched_output, torch.cat(single_outputs))
    assert batched_output.isfinite().all()
    assert not torch.allclose(batched_output[2], images[2], atol=1e-3)


def test_apply_gaussian_blur_matches_scipy():
    images = torch.rand(1, 3, 128, 64)
    expected = gaussian_filter(images.numpy(), (0, 0, 1.5, 1.5), mode="nearest")
    actual = OPERATIONS["Blur"](images, make_params(images, 0.75))
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_flip_and_shift_images_equals_flipped_padded_crop():
    images = torch.rand(1, 3, HEIGHT, WIDTH)
    params = make_params(images, 4 / HEIGHT, torch.tensor([[0.75, 0.0, 0.1, 0, 0, 0]]))
    expected = torch.nn.functional.pad(images, (4, 4, 4, 4), value=0.5)[..., :HEIGHT, 6 : 6 + WIDTH].flip(3)
    torch.testing.assert_close(flip_and_shift_images(images, params), expected)


def test_apply_random_erasing_erases_2_to_33_percent_of_area():
    images = torch.zeros(200, 3, HEIGHT, WIDTH)
    erased_fractions = (apply_random_erasing(images, make_params(images, 1.0)) > 0).float().mean((1, 2, 3))
    assert 0.01 < erased_fractions.min() < 0.05
    assert 0.28 < erased_fractions.max() < 0.36

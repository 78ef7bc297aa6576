import io

import numpy as np
import pytest
import torch
from PIL import Image

from reid.augment.operations import OPERATIONS
from reid.augment.transform_params import UNIFORMS_PER_IMAGE, TransformParams


def apply_operation(name, images, magnitude, uniform=None):
    """Return the clamped output of the operation `name`. If `uniform` is given, every random sample has that value."""
    shape = len(images), UNIFORMS_PER_IMAGE
    uniforms = torch.rand(shape) if uniform is None else torch.full(shape, uniform)
    params = TransformParams(torch.full((len(images), 1, 1, 1), magnitude), uniforms, images)
    return OPERATIONS[name](images, params).clamp(0, 1)


def to_image_batch(image):
    return torch.tensor(np.asarray(image)).permute(2, 0, 1)[None] / 255


@pytest.fixture
def crop_image(target):
    return Image.open(min((target / "query").iterdir())).crop((0, 0, 60, 124))


@pytest.mark.parametrize("quality", [95, 50, 23, 5])
def test_apply_jpeg_compression_approximates_pillow_codec(crop_image, quality):
    stream = io.BytesIO()
    crop_image.save(stream, "JPEG", quality=quality, subsampling=0)
    expected = to_image_batch(Image.open(stream))
    error = (apply_operation("JPEG", to_image_batch(crop_image), (95 - quality) / 90) - expected).abs().mean()
    codec_distortion = (to_image_batch(crop_image) - expected).abs().mean()
    assert error < 1.2 / 255
    assert quality == 95 or error < codec_distortion / 3


@pytest.mark.parametrize("cell_size", [1, 2, 4])
def test_reduce_resolution_equals_pooling_then_interpolation_for_integer_cell_size(cell_size):
    images = torch.rand(2, 3, 32, 16)
    pooled_images = torch.nn.functional.avg_pool2d(images, cell_size)
    expected = torch.nn.functional.interpolate(pooled_images, (32, 16), mode="bilinear")
    torch.testing.assert_close(apply_operation("LowResolution", images, (cell_size - 1) / 3), expected)


@pytest.mark.parametrize("cell_size", [1.3, 2.5, 3.9])
def test_reduce_resolution_matches_reference_for_fractional_cell_size(cell_size):
    def make_filter_matrix(length):
        """Return the 1-D filter (length, length), integrated over tenths of a pixel. A partial cell weighs less."""
        cell_indices = np.arange(10 * length) // round(10 * cell_size)
        cell_coordinates = (np.arange(length)[:, None] + 0.5) / cell_size - 0.5
        interpolation_weights = np.maximum(1 - abs(cell_coordinates - cell_indices), 0)
        weights = interpolation_weights.reshape(length, length, 10).sum(2)
        return weights / weights.sum(1, keepdims=True)

    images = torch.rand(2, 3, 23, 9)
    expected = make_filter_matrix(23) @ images.numpy() @ make_filter_matrix(9).T
    np.testing.assert_allclose(apply_operation("LowResolution", images, (cell_size - 1) / 3), expected, atol=1e-5)


@pytest.mark.parametrize(("name", "max_fraction"), [("SaltNoise", 0.05), ("CoarseDropout", 0.3)])
@pytest.mark.parametrize("magnitude", [0.0, 0.5, 1.0])
def test_pixel_dropout_changes_fraction_proportional_to_magnitude(name, max_fraction, magnitude):
    changed_fraction = (apply_operation(name, torch.zeros(64, 3, 64, 32), magnitude) > 0).float().mean()
    assert changed_fraction == pytest.approx(max_fraction * magnitude, rel=0.1)


@pytest.mark.parametrize("name", ["Zoom", "Stretch", "Perspective", "Elastic"])
def test_warp_is_identity_at_zero_magnitude(name):
    images = torch.rand(2, 3, 32, 16)
    torch.testing.assert_close(apply_operation(name, images, 0.0), images)


@pytest.mark.parametrize(("name", "scale_x", "scale_y"), [("Zoom", 1 / 1.4, 1 / 1.4), ("Stretch", 0.8, 1.25)])
def test_zoom_and_stretch_scale_box_by_expected_factors(name, scale_x, scale_y):
    images = torch.zeros(1, 3, 128, 64)
    images[..., 32:96, 16:48] = 1
    box_mask = apply_operation(name, images, 1.0, uniform=1.0)[0, 0] > 0.6
    assert (box_mask[64].sum(), box_mask[:, 32].sum()) == pytest.approx((32 * scale_x, 64 * scale_y), abs=2)


def test_apply_cutout_erases_square_of_half_width():
    erased_mask = apply_operation("Cutout", torch.zeros(1, 3, 64, 32), 1.0, uniform=0.5)[0, 0] > 0
    assert erased_mask.sum() == 256
    assert erased_mask[24:40, 8:24].all()


def test_apply_sample_pairing_matches_pillow_blend(crop_image):
    flipped_image = crop_image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
    images = torch.cat([to_image_batch(crop_image), to_image_batch(flipped_image)])
    actual = apply_operation("SamplePairing", images, 1.0, uniform=0.9)[:1]
    expected = to_image_batch(Image.blend(crop_image, flipped_image, 0.4))
    torch.testing.assert_close(actual, expected, atol=1.01 / 255, rtol=0)

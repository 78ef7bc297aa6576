"""Imported policies against Pillow, called as Fast AutoAugment calls it, and against timm itself."""

import json
import random

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from reid import Policy, PolicyTransform, ReidError
from reid.augment.augmenter import Augmenter
from reid.augment.imported_operations import ALL_OPERATIONS, FAST_AUTOAUGMENT_OPERATIONS, TIMM_OPERATIONS
from reid.augment.ready import read_policy
from reid.augment.transform_params import UNIFORMS_PER_IMAGE, TransformParams
from reid.search.space import parse_max_magnitudes

HEIGHT, WIDTH = 128, 64
LEVELS = [0.0, 0.137, 0.5, 0.62, 0.871, 1.0]
WARP_NAMES = ("Shear", "Translate", "Rotate")


def apply_affine(image, shear_x=0.0, offset_x=0.0, shear_y=0.0, offset_y=0.0):
    return image.transform(image.size, Image.Transform.AFFINE, (1, shear_x, offset_x, shear_y, 1, offset_y))


def draw_square(image, side, uniform):
    left, top = (int(max(0, 1 + (length - 1) * uniform - side / 2)) for length in image.size)
    result = image.copy()
    ImageDraw.Draw(result).rectangle((left, top, left + side, top + side), (125, 123, 114))
    return result


# By name: the values at the levels 0 and 1, and the Pillow call for a value. A warp's value gets a random sign.
FAST_AUTOAUGMENT_REFERENCES = {
    "ShearX": (-0.3, 0.3, lambda image, value: apply_affine(image, shear_x=value)),
    "ShearY": (-0.3, 0.3, lambda image, value: apply_affine(image, shear_y=value)),
    "TranslateX": (-0.45, 0.45, lambda image, value: apply_affine(image, offset_x=value * WIDTH)),
    "TranslateY": (-0.45, 0.45, lambda image, value: apply_affine(image, offset_y=value * HEIGHT)),
    "TranslateXAbs": (0, 10, lambda image, value: apply_affine(image, offset_x=value)),
    "TranslateYAbs": (0, 10, lambda image, value: apply_affine(image, offset_y=value)),
    "Rotate": (-30, 30, Image.Image.rotate),
    "AutoContrast": (0, 1, lambda image, _: ImageOps.autocontrast(image)),
    "Invert": (0, 1, lambda image, _: ImageOps.invert(image)),
    "Equalize": (0, 1, lambda image, _: ImageOps.equalize(image)),
    "Solarize": (0, 256, ImageOps.solarize),
    "Posterize": (4, 8, lambda image, value: ImageOps.posterize(image, int(value))),
    "Posterize2": (
        0,
        4,
        lambda image, value: ImageOps.posterize(image, int(value)) if value >= 1 else image.point([0] * 768),
    ),
    **{
        name: (0.1, 1.9, lambda image, value, name=name: getattr(ImageEnhance, name)(image).enhance(value))
        for name in ("Contrast", "Color", "Brightness", "Sharpness")
    },
    "Cutout": (0, 0.2, lambda image, value, uniform: draw_square(image, value * WIDTH, uniform) if value else image),
    "CutoutAbs": (0, 20, draw_square),
}


@pytest.fixture
def image(rng):
    return Image.fromarray(rng.integers(30, 210, (HEIGHT, WIDTH, 3), dtype=np.uint8))


def compute_errors(step, image, uniform, expected_image):
    """Return the difference from `expected_image`, on a scale of 255, of `step` with every random draw at `uniform`."""
    images = torch.tensor(np.asarray(image)).permute(2, 0, 1)[None] / 255
    uniforms = torch.full((1, UNIFORMS_PER_IMAGE), uniform)
    params = TransformParams(torch.full((1, 1, 1, 1), step.magnitude), uniforms, images)
    actual = ALL_OPERATIONS[step.name](images, params).clamp(0, 1)[0].permute(1, 2, 0).numpy() * 255
    return np.abs(actual - np.asarray(expected_image))


def write_policy(path, content):
    path.write_text(json.dumps(content))
    return path


@pytest.mark.parametrize("name", FAST_AUTOAUGMENT_OPERATIONS)
def test_fast_autoaugment_operation_matches_pillow(name, image, tmp_path):
    low, high, apply_reference = FAST_AUTOAUGMENT_REFERENCES[name]
    policy = read_policy(write_policy(tmp_path / "policy.json", [[[name, 1.0, level]] for level in LEVELS]))
    for level, sub_policy in zip(LEVELS, policy.sub_policies, strict=True):
        for uniform in (0.03, 0.9):
            sign = -1 if uniform < 0.5 and name.startswith(WARP_NAMES) else 1
            arguments = [uniform] if name.startswith("Cutout") else []
            expected_image = apply_reference(image, sign * (low + level * (high - low)), *arguments)
            errors = compute_errors(sub_policy.operations[0], image, uniform, expected_image)
            # A coordinate on the boundary of two pixels may round to either.
            assert np.quantile(errors, 0.99 if name.startswith(WARP_NAMES) else 1) <= 2, (level, uniform)


def test_fast_autoaugment_brightness_at_level_one_half_is_identity_and_survives_saving(image, tmp_path):
    policy = Policy.load(write_policy(tmp_path / "list.json", [[["Brightness", 1.0, 0.5], ["Rotate", 1.0, 0.5]]]))
    assert PolicyTransform(policy)(image).tobytes() == image.tobytes()
    policy.save(tmp_path / "ours.json")
    assert Policy.load(tmp_path / "ours.json") == policy and "deviation" not in (tmp_path / "ours.json").read_text()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([], "list of sub-policies"),
        ([["Brightness", 0.5, 0.5]], "list of sub-policies"),
        ([[["Blur", 0.5, 0.5]]], "no operation 'FastAutoAugment.Blur'"),
        ([[["Rotate", 0.5, 9]]], "magnitude of FastAutoAugment.Rotate is 9"),
    ],
)
def test_load_refuses_malformed_fast_autoaugment_policy(content, message, tmp_path):
    with pytest.raises(ReidError, match=message):
        Policy.load(write_policy(tmp_path / "policy.json", content))


def test_search_space_excludes_imported_operations():
    assert not any("." in name for name in parse_max_magnitudes([]))
    with pytest.raises(ReidError, match="no operation"):
        parse_max_magnitudes(["timm.Brightness"])


@pytest.mark.slow
def test_timm_operations_match_timm(image, monkeypatch):
    from timm.data.auto_augment import rand_augment_transform

    tested_names = set()
    for policy_name in (f"rand-m{level}-p1-inc{increasing}" for level in (0, 3, 5, 9, 10) for increasing in (0, 1)):
        transform = rand_augment_transform(policy_name, {"interpolation": Image.Resampling.BILINEAR})
        for operation, sub_policy in zip(transform.ops, read_policy(policy_name).sub_policies, strict=True):
            tested_names.add(operation.name)
            for uniform in (0.1, 0.9):
                monkeypatch.setattr(random, "random", lambda uniform=uniform: 1 - uniform)  # timm negates above 0.5
                errors = compute_errors(sub_policy.operations[0], image, uniform, operation(image))
                fraction = 0.9 if operation.name.startswith(WARP_NAMES) else 1
                assert np.quantile(errors, fraction) <= 2, (policy_name, operation.name)
    assert tested_names == set(TIMM_OPERATIONS)


@pytest.mark.slow
def test_timm_policy_samples_clipped_gaussian_levels(rng, tmp_path):
    policy = read_policy("rand-m9-n3-mstd1")
    policy.save(tmp_path / "policy.json")
    assert Policy.load(tmp_path / "policy.json") == policy and repr(policy) != repr(read_policy("rand-m9-n3"))
    _, _, magnitudes = Augmenter(policy)._sample_steps(4000, rng)
    expected = rng.normal(9, 1, 100_000).clip(0, 10) / 10
    assert len(magnitudes) == pytest.approx(4000 * 3 * 0.5, rel=0.05)
    assert [magnitudes.mean(), magnitudes.std()] == pytest.approx([expected.mean(), expected.std()], abs=0.005)
    assert read_policy("rand-mstd101").sub_policies[0].operations[0].varies
    assert not read_policy("rand-tweights").repeats


@pytest.mark.parametrize("name", ["rand-m11", "rand-m9-mmax20", "rand-t3a", "rand-m9-oops"])
def test_read_policy_refuses_unsupported_timm_option(name):
    with pytest.raises(ReidError, match="not supported"):
        read_policy(name)

"""Whole searches on generated data for which the correct policy is known."""

import json

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter

from reid import pipeline

PHOTOMETRIC_NAMES = ["Darken", "Brighten", "Haze", "ColorCast", "Blur", "GaussianNoise", "Sharpness", "Color"]
TARGET_TRANSFORMS = {
    "Darken": lambda image: ImageEnhance.Brightness(image).enhance(0.5),
    "Blur": lambda image: image.filter(ImageFilter.GaussianBlur(1.5)),
}


def write_target(source_directory, operation_name, output_directory):
    """Write a copy of the images in `source_directory`, transformed by Pillow's equivalent of `operation_name`."""
    output_directory.mkdir()
    for index, path in enumerate(sorted(source_directory.rglob("*.jpg"))):
        TARGET_TRANSFORMS[operation_name](Image.open(path)).save(output_directory / f"{index}.png")
    return output_directory


def compute_mean_magnitude(policy, operation_name):
    """Return the expected total magnitude with which a sub-policy of `policy` applies `operation_name`."""
    steps = [
        step for sub_policy in policy.sub_policies for step in sub_policy.operations if step.name == operation_name
    ]
    return sum(step.probability * step.magnitude for step in steps) / len(policy.sub_policies)


@pytest.mark.parametrize("operation_name", ["Darken", "Blur"])
@pytest.mark.slow
def test_search_recovers_operation_that_generated_target(search_source, search_overrides, operation_name, tmp_path):
    target = write_target(search_source, operation_name, tmp_path / "target")
    overrides = search_overrides | {"search.names": PHOTOMETRIC_NAMES}
    policy = pipeline.search(search_source, target, out=tmp_path / "run", config="demo", overrides=overrides)
    magnitudes = {name: compute_mean_magnitude(policy, name) for name in PHOTOMETRIC_NAMES}
    assert max(magnitudes, key=magnitudes.get) == operation_name and magnitudes[operation_name] > 0.3


@pytest.mark.slow
def test_search_reduces_cost_over_trials_with_controller(search_source, search_overrides, tmp_path):
    target = write_target(search_source, "Darken", tmp_path / "target")
    overrides = search_overrides | {
        "search.names": PHOTOMETRIC_NAMES,
        "search.sampler": "controller",
        "search.trials": 200,
    }
    policy = pipeline.search(search_source, target, out=tmp_path / "run", config="demo", overrides=overrides)
    (costs,) = json.loads((tmp_path / "run/search.json").read_text())["costs"]
    assert np.mean(costs[-40:]) < np.mean(costs[:40]) - 0.2 and compute_mean_magnitude(policy, "Darken") > 0.3


@pytest.mark.slow
def test_search_excludes_invert_and_solarize_when_only_colour_separates_identities(search_overrides, tmp_path, rng):
    for identity, colour in enumerate(rng.uniform(60, 240, (12, 3))):
        identity_directory = tmp_path / f"source/{identity}"
        identity_directory.mkdir(parents=True)
        for index in range(12):
            pixels = colour * rng.uniform(0.9, 1.05) + rng.normal(0, 6, (64, 32, 3))
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(identity_directory / f"{index}.png")
    names = [*PHOTOMETRIC_NAMES, "Invert", "Solarize"]
    overrides = search_overrides | {"search.names": names, "search.keep": 32, "search.operations": 4}
    policy = pipeline.search(tmp_path / "source", out=tmp_path / "run", config="demo", overrides=overrides)
    effects = json.loads((tmp_path / "run/search.json").read_text())["effects"]
    names_by_loss_increase = sorted(effects, key=lambda name: effects[name]["harm"])  # the key that the file stores
    assert set(names_by_loss_increase[-2:]) == {"Invert", "Solarize"}
    assert len(policy.sub_policies) == 32 and policy.restricted(PHOTOMETRIC_NAMES) == policy

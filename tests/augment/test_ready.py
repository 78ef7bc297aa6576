import numpy as np
import pytest
import torch
from torchvision import transforms

from reid import Policy, PolicyTransform, ReidError, Step, SubPolicy
from reid.augment.augmenter import Augmenter
from reid.augment.ready import POLICY_FACTORIES, read_policy, some_of


@pytest.mark.parametrize("name", POLICY_FACTORIES)
def test_read_policy_round_trips_through_file_and_changes_images_for_predefined_name(name, tmp_path):
    read_policy(name).save(tmp_path / "policy.json")
    assert read_policy(tmp_path / "policy.json") == read_policy(name.upper())
    images = torch.rand(16, 3, 32, 16)
    assert torch.equal(PolicyTransform(name)(images), images) == (name == "none")


def test_auto_augment_magnitudes_match_torchvision():
    max_magnitudes = {"Rotate": 30, "ShearX": 0.3, "Color": 0.9, "Contrast": 0.9, "Sharpness": 0.9}
    reference = transforms.AutoAugment()
    reference_magnitudes = reference._augmentation_space(10, (128, 64))
    for sub_policy, reference_steps in zip(
        read_policy("autoaugment-imagenet").sub_policies, reference.policies, strict=True
    ):
        for step, (name, probability, level) in zip(sub_policy.operations, reference_steps, strict=True):
            assert (step.name, step.probability) == (name, probability)
            if name in max_magnitudes:
                assert step.magnitude * max_magnitudes[name] == pytest.approx(
                    reference_magnitudes[name][0][level].item()
                )
            if name == "Posterize":
                assert 8 - round(4 * step.magnitude) == reference_magnitudes[name][0][level]


def test_read_policy_parses_rand_augment_n_and_m():
    policy = read_policy("randaugment-3-15")
    assert (policy.draws, len(policy.sub_policies), policy.sub_policies[1].operations[0].magnitude) == (3, 14, 0.5)


def sample_offsets(policy, rng):
    """Return the offset that a SolarizeAdd `policy` adds to each of 3,000 black images, in units of magnitude 0.1."""
    views = Augmenter(policy).apply_policy(torch.zeros(3000, 3, 1, 1), rng)
    return (views[:, 0].flatten() * 255 / 11).numpy()


def test_some_of_samples_without_replacement_unlike_default_policy(rng):
    steps = [Step("SolarizeAdd", 1, magnitude) for magnitude in (0.1, 0.2, 0.4)]
    assert set(sample_offsets(some_of(2, steps), rng).round()) == {3, 5, 6}
    assert set(sample_offsets(Policy(some_of(2, steps).sub_policies, draws=2), rng).round()) == {2, 3, 4, 5, 6, 8}
    with pytest.raises(ReidError, match="from 1 to 3"):
        some_of(4, steps)


def test_step_samples_magnitude_uniformly_when_varies_is_true(rng):
    offsets = sample_offsets(Policy((SubPolicy((Step("SolarizeAdd", 1, 0.8, varies=True),)),)), rng)
    assert np.quantile(offsets, [0, 0.25, 0.5, 1]) == pytest.approx([0, 2, 4, 8], abs=0.2)

import numpy as np
import pytest
import torch

from reid.augment.augmenter import Augmenter, _group_steps
from reid.augment.policy import Policy, Step, SubPolicy

INVERT = Step("Invert", 1, 0)
ADD_OFFSET = Step("SolarizeAdd", 1, 255 / 1100)  # adds 0.1 to values below 0.5


def measure_output_frequencies(augmenter, rng):
    """Return the relative frequency of each output value of `augmenter`'s policy, for input pixels of 0.2."""
    image_count = 4000
    views = augmenter.apply_policy(torch.full((image_count, 3, 1, 1), 0.2), rng)
    values, counts = views[:, 0].flatten().double().round(decimals=2).unique(return_counts=True)
    return {value.item(): count.item() / image_count for value, count in zip(values, counts, strict=True)}


def test_apply_policy_samples_sub_policies_by_weight_and_runs_steps_in_order(rng):
    policy = Policy((SubPolicy((ADD_OFFSET, INVERT), weight=3), SubPolicy((Step("Invert", 0.4, 0),))))
    frequencies = measure_output_frequencies(Augmenter(policy), rng)
    assert frequencies == pytest.approx({0.7: 0.75, 0.8: 0.1, 0.2: 0.15}, abs=0.025)


def test_group_steps_yields_each_step_once_in_per_image_order(rng):
    for step_count in (0, 1, 200):
        image_indices = np.sort(rng.integers(40, size=step_count))
        operation_names = rng.choice(list("abcde"), step_count)
        groups = list(_group_steps(image_indices.tolist(), operation_names.tolist()))
        for operation_name, group in groups:
            assert set(operation_names[group]) == {operation_name}
            assert len(set(image_indices[group])) == len(group)
        step_order = [step for _, group in groups for step in group]
        assert sorted(step_order, key=image_indices.__getitem__) == list(range(step_count))


def test_apply_policy_augments_images_with_policy_probability(rng):
    augmenter = Augmenter(Policy((SubPolicy((INVERT,)),)), policy_probability=0.3)
    assert measure_output_frequencies(augmenter, rng) == pytest.approx({0.8: 0.3, 0.2: 0.7}, abs=0.025)


def test_augmenter_is_deterministic_per_seed_and_does_not_modify_input():
    augmenter = Augmenter(Policy((SubPolicy((Step("GaussianNoise", 0.5, 1),)),)), shift=0.1, erasing_probability=0.5)
    images = torch.rand(8, 3, 32, 16)
    original_images = images.clone()
    views, same_seed_views, other_seed_views = (augmenter(images, np.random.default_rng(seed)) for seed in (1, 1, 2))
    assert torch.equal(views, same_seed_views)
    assert not torch.equal(views, other_seed_views)
    assert torch.equal(images, original_images)


@pytest.mark.parametrize("width", [7, 8])
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_apply_policy_keeps_image_order_for_any_width_and_memory_format(width, memory_format, requires_grad, rng):
    images = torch.rand(20, 3, 9, width).contiguous(memory_format=memory_format).requires_grad_(requires_grad)
    views = Augmenter(Policy((SubPolicy((Step("Invert", 0.5, 0),)),))).apply_policy(images, rng)
    is_inverted = (views != images).any((1, 2, 3), keepdim=True)
    assert 0 < is_inverted.sum() < 20
    assert torch.equal(views, torch.where(is_inverted, 1 - images, images))
    if requires_grad:
        assert torch.equal(torch.autograd.grad(views.sum(), images)[0], (1.0 - 2 * is_inverted).expand_as(images))


def test_apply_policy_is_identity_when_no_step_is_sampled(rng):
    images = torch.rand(2, 3, 8, 4)
    assert torch.equal(Augmenter(Policy((SubPolicy((Step("Invert", 0, 0),)),))).apply_policy(images, rng), images)

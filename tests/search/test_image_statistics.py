import numpy as np
import pytest
import torch
from scipy.stats import wasserstein_distance

from reid.augment.augmenter import Augmenter
from reid.augment.policy import Policy, Step, SubPolicy
from reid.search.image_statistics import (
    STATISTIC_WEIGHTS,
    DomainDistance,
    compute_image_statistics,
    compute_layout_changes,
)


def apply_operation(name, images, rng):
    return Augmenter(Policy((SubPolicy((Step(name, 1, 1),)),))).apply_policy(images, rng)


@pytest.mark.parametrize("spread_factor", [1, 1.5])
def test_domain_distance_equals_wasserstein_distance_to_all_source_to_target_changes(spread_factor, rng):
    source, target, augmented = rng.normal(size=(200, 6)), rng.normal(1, 2, (31, 6)), rng.normal(size=(3, 200, 6))
    pair_changes = np.array([target_row - source_row for source_row in source for target_row in target])
    expected_changes = pair_changes.mean(0) + spread_factor * (pair_changes - pair_changes.mean(0))

    def compute_distance(changes):
        return sum(
            weight * wasserstein_distance(changes[:, column], expected_changes[:, column])
            for column, weight in enumerate(STATISTIC_WEIGHTS)
        )

    expected = compute_distance(np.concatenate(augmented - source)) / compute_distance(np.zeros((1, 6)))
    assert DomainDistance(source, target, spread_factor)(augmented) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    ("target_operation", "opposite_operation"),
    [("Darken", "Brighten"), ("Brighten", "Darken"), ("Blur", "GaussianNoise")],
)
def test_domain_distance_is_lowest_for_operation_that_generated_target(
    make_store, target_operation, opposite_operation, rng
):
    images = make_store(identity_count=100, images_per_identity=1).get_images(np.arange(100))

    def compute_view_statistics(name):
        return compute_image_statistics(apply_operation(name, images, rng))

    domain_distance = DomainDistance(compute_image_statistics(images), compute_view_statistics(target_operation))
    matching_distance = domain_distance(compute_view_statistics(target_operation))
    assert matching_distance < 0.8 * min(1, domain_distance(compute_view_statistics(opposite_operation)))
    assert domain_distance(compute_image_statistics(images)) == pytest.approx(1)


def test_compute_layout_changes_separates_framing_from_background_and_ignores_brightness(rng):
    images = torch.nn.functional.interpolate(torch.rand(50, 3, 16, 8), (64, 32), mode="bilinear")

    def compute_changes(name):
        return compute_layout_changes(images, apply_operation(name, images, rng))

    assert compute_changes("Darken") == pytest.approx({"framing": 0, "background": 0}, abs=0.01)
    assert compute_changes("Zoom")["framing"] > 0.5 and compute_changes("Background")["framing"] < 0.1
    assert compute_changes("Background")["background"] > 0.5 > compute_changes("Zoom")["background"]
    assert compute_layout_changes(images, images.roll(1, 0))["framing"] == pytest.approx(1, abs=0.05)

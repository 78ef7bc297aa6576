import numpy as np
import pytest
import torch

from reid import Policy, Step, SubPolicy
from reid.augment.augmenter import Augmenter
from reid.data.store import ImageStore
from reid.search.image_statistics import compute_image_statistics
from reid.search.transfer import transfer_policy


def test_transfer_policy_upweights_sub_policy_that_matches_target_variation(make_store, make_network, rng):
    store = make_store(identity_count=100, images_per_identity=1)
    exposure, invert = SubPolicy((Step("Exposure", 1, 0.8),)), SubPolicy((Step("Invert", 1, 0),))
    target_images = Augmenter(Policy((exposure,))).apply_policy(0.6 * store.get_images(np.arange(100)), rng)
    target_pixels = (255 * target_images).to(torch.uint8).permute(0, 2, 3, 1)
    target = ImageStore(target_pixels, store.cameras, store.device)
    log_brightness = compute_image_statistics(target_images)[:, 0]
    assert log_brightness.std() > 0.3

    policy = Policy((exposure, invert, SubPolicy(()), SubPolicy(exposure.operations, 0)))
    weights = [sub_policy.weight for sub_policy in transfer_policy(policy, make_network(), target, 0).sub_policies]
    exposure_weight, invert_weight, empty_weight, disabled_weight = weights
    assert exposure_weight > empty_weight > invert_weight > disabled_weight == 0 and sum(weights) == pytest.approx(1)

"""Refitting a policy's weights to the unlabelled target."""

from dataclasses import replace

import numpy as np
import torch
from scipy.special import softmax

from reid.augment.augmenter import Augmenter
from reid.augment.operations import PHOTOMETRIC
from reid.augment.policy import Policy, SubPolicy
from reid.data.samplers import sample_indices
from reid.data.store import ImageStore, get_inference_batch_size
from reid.models.embedding import embed_batches
from reid.models.network import Network
from reid.runtime.seeds import make_rng
from reid.search.image_statistics import DomainDistance, compute_image_statistics

IMAGE_COUNT = 128
TEMPERATURE = 0.25
DISTANCE_WEIGHT = 2  # a good sub-policy removes about half of the domain distance; the rest is due to the identities


def transfer_policy(policy: Policy, network: Network, target: ImageStore, seed: int) -> Policy:
    """Multiply the sub-policies' weights by a softmax of scores, each the sum of two terms that need no label.

    One is the fraction of augmented images whose nearest unaugmented image is their own. The other is how well the
    sub-policy's changes in image statistics match those between two images of `target`, which mostly differ in camera.
    """
    if len(policy.sub_policies) < 2:
        return policy
    images = target.get_images(sample_indices(len(target), IMAGE_COUNT, make_rng(seed, "transfer images")))
    batch_size, network = get_inference_batch_size(target.device), network.fuse_for_inference()
    clean_features = embed_batches(network, images.split(batch_size))
    statistics = compute_image_statistics(images)
    domain_distance = DomainDistance(statistics, statistics)

    def score_sub_policy(sub_policy: SubPolicy) -> float:
        single_policy, rng = Policy((replace(sub_policy, weight=1),)), make_rng(seed, "transfer")
        views = Augmenter(single_policy).apply_policy(images, rng)
        photometric_views = Augmenter(single_policy.restricted(PHOTOMETRIC)).apply_policy(images, rng)
        nearest_indices = (embed_batches(network, views.split(batch_size)) @ clean_features.T).argmax(1).cpu()
        accuracy = float((nearest_indices == torch.arange(len(images))).float().mean())
        return accuracy - DISTANCE_WEIGHT * domain_distance(compute_image_statistics(photometric_views))

    scores = np.array([score_sub_policy(sub_policy) for sub_policy in policy.sub_policies])
    weights = softmax(scores / TEMPERATURE) * [sub_policy.weight for sub_policy in policy.sub_policies]
    sub_policies = tuple(
        replace(sub_policy, weight=weight)
        for sub_policy, weight in zip(policy.sub_policies, (weights / weights.sum()).tolist(), strict=True)
    )
    return replace(policy, sub_policies=sub_policies)

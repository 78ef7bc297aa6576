"""The objectives that the search minimises, given a frozen classifier and held-out images."""

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from reid.augment.augmenter import Augmenter
from reid.augment.operations import OPERATIONS, PHOTOMETRIC, SPATIAL
from reid.augment.policy import Policy, Step, SubPolicy
from reid.search.image_statistics import DomainDistance, compute_image_statistics, compute_layout_changes

SPREAD_FACTOR = 1.5  # a model is invariant only well inside the range that it was trained on
LOSS_INCREASE_PENALTY, EXCESS_PENALTY = 0.3, 5.0
LAYOUT_REWARD, MAX_REWARDED_LAYOUT_CHANGE = 0.8, 0.15
EFFECT_MAGNITUDE = 0.5
BATCH_SIZE = 64


class OperationEffect(NamedTuple):
    relative_loss_increase: float
    domain_distance: float
    framing: float
    background: float


class ImageClassifier(Protocol):
    """A frozen child model, or the starting model with prototypes."""

    def classify_batches(self, batches: Iterable[Tensor]) -> Tensor:
        """Return the logits (N, K) of `batches` of images, in evaluation mode."""


class PolicyEvaluator:
    """Scores policies on held-out `images` (N, 3, H, W) with `labels` (N,).

    `margin` is the relative loss increase above which the objective `spread` penalises a policy steeply.
    """

    def __init__(
        self, classifier: ImageClassifier, images: Tensor, labels: Tensor, target_images: Tensor, margin: float
    ) -> None:
        self.classifier, self.images, self.labels, self.margin = classifier, images, labels, margin
        self.domain_distance = DomainDistance(
            compute_image_statistics(images), compute_image_statistics(target_images), SPREAD_FACTOR
        )
        clean_logits = self._compute_logits(images)
        self.clean_loss = float(F.cross_entropy(clean_logits, labels))
        uniform_loss = math.log(clean_logits.shape[1])
        self.loss_reduction = max(uniform_loss - self.clean_loss, 0.1)

    def compute_original_cost(self, policy: Policy, rng: np.random.Generator) -> float:
        """Return Fast AutoAugment's cost (Lim et al. 2019): the error rate of the best of one view per sub-policy."""
        augmenter = Augmenter(policy)
        views = (augmenter.apply_policy(self.images, rng) for _ in range(max(1, len(policy.sub_policies))))
        is_correct = torch.stack([self._compute_logits(view).argmax(1) == self.labels for view in views])
        return 1 - float(is_correct.any(0).float().mean())

    def compute_spread_cost(
        self, policy: Policy, rng: np.random.Generator, pruning_threshold: float = math.inf
    ) -> float:
        """Return the domain distance, less a reward for varied framing and background, plus a penalty on the loss.

        Density matching, whose optimum is the identity, acts as that penalty. If the cost is above `pruning_threshold`
        without it, the classifier is not run, and the loss increase is taken to be `margin`.
        """
        layout_changes = self._compute_layout_changes(policy, rng).values()
        layout_diversity = sum(min(change, MAX_REWARDED_LAYOUT_CHANGE) for change in layout_changes)
        cost = self.domain_distance(self.compute_statistics(policy, rng)) - LAYOUT_REWARD * layout_diversity
        loss_increase = self.margin if cost > pruning_threshold else self.compute_relative_loss_increase(policy, rng)
        return cost + LOSS_INCREASE_PENALTY * loss_increase + EXCESS_PENALTY * max(loss_increase - self.margin, 0)

    def compute_effect(self, operation_name: str, rng: np.random.Generator) -> OperationEffect:
        """Return the effect of the operation `operation_name` alone, at EFFECT_MAGNITUDE."""
        policy = Policy((SubPolicy((Step(operation_name, 1, EFFECT_MAGNITUDE),)),))
        return OperationEffect(
            self.compute_relative_loss_increase(policy, rng),
            self.domain_distance(self.compute_statistics(policy, rng)),
            **self._compute_layout_changes(policy, rng),
        )

    def compute_relative_loss_increase(self, policy: Policy, rng: np.random.Generator) -> float:
        """Return the loss increase relative to the gain over uniform logits, so one margin suits every classifier."""
        loss = self._compute_loss(self._make_views(policy, OPERATIONS, rng))
        return max(loss - self.clean_loss, 0) / self.loss_reduction

    def compute_statistics(self, policy: Policy, rng: np.random.Generator) -> np.ndarray:
        """Return image statistics after the photometric operations only; borders and backgrounds would bias them."""
        return compute_image_statistics(self._make_views(policy, PHOTOMETRIC, rng))

    def _make_views(self, policy: Policy, operation_names: Collection[str], rng: np.random.Generator) -> Tensor:
        return Augmenter(policy.restricted(operation_names)).apply_policy(self.images, rng)

    def _compute_layout_changes(self, policy: Policy, rng: np.random.Generator) -> dict[str, float]:
        return compute_layout_changes(self.images, self._make_views(policy, SPATIAL, rng))

    @torch.no_grad()
    def _compute_logits(self, images: Tensor) -> Tensor:
        return self.classifier.classify_batches(images.split(BATCH_SIZE))

    def _compute_loss(self, images: Tensor) -> float:
        return float(F.cross_entropy(self._compute_logits(images), self.labels))

"""Application of a policy to a batch. Parameters are sampled on the host, and operations run on groups of images."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from reid.augment.geometry import flip_and_shift_images
from reid.augment.imported_operations import ALL_OPERATIONS
from reid.augment.occlusion import apply_random_erasing
from reid.augment.operations import Operation
from reid.augment.policy import Policy
from reid.augment.transform_params import UNIFORMS_PER_IMAGE, TransformParams
from reid.runtime.device import to_device

OPERATION_NAMES = sorted(ALL_OPERATIONS)
STEP_FIELD_COUNT = 5  # index into OPERATION_NAMES, probability, magnitude, varies, deviation
FLOAT32_PER_COMPLEX128 = 4


class Augmenter:
    """Batched training augmentation: a policy, then a random flip and shift, then random erasing.

    Args:
        policy: The sub-policies to sample from.
        shift: The maximum shift along each axis, as a fraction of the image height.
        erasing_probability: The probability that an image gets random erasing.
        policy_probability: The probability that `policy` is applied to an image.
    """

    def __init__(
        self, policy: Policy, shift: float = 0.0, erasing_probability: float = 0.0, policy_probability: float = 1.0
    ) -> None:
        self.shift = shift
        self.erasing_probability = erasing_probability
        self.policy_probability = policy_probability
        self.draw_count = policy.draws
        self.with_replacement = policy.repeats
        weights = np.array([sub_policy.weight for sub_policy in policy.sub_policies], dtype=float)
        self.log_weights = np.log(weights, where=weights > 0, out=np.full_like(weights, -np.inf))
        self.step_table = _make_step_table(policy)

    def __call__(self, images: Tensor, rng: np.random.Generator) -> Tensor:
        """Return one augmented view of each of `images` (B, 3, H, W) in [0, 1]. `images` is not modified."""
        image_count = len(images)
        views = self.apply_policy(images, rng)

        shift_params = _make_params(np.full(image_count, self.shift), _sample_uniforms(image_count, rng), images)
        views = flip_and_shift_images(views, shift_params)

        erased_indices = np.flatnonzero(rng.random(image_count) < self.erasing_probability)
        if erased_count := len(erased_indices):
            erasing_params = _make_params(np.ones(erased_count), _sample_uniforms(erased_count, rng), images)
            _apply_operation(apply_random_erasing, views, to_device(erased_indices, images.device), erasing_params)
        return views

    def apply_policy(self, images: Tensor, rng: np.random.Generator) -> Tensor:
        """Return `images` (B, 3, H, W) after the policy only. A policy without steps returns `images` itself."""
        if not self.step_table.size:
            return images
        views = images.clone(memory_format=torch.contiguous_format)
        image_indices, operation_indices, magnitudes = self._sample_steps(len(images), rng)
        uniforms = _sample_uniforms(len(image_indices), rng)

        # Sort the steps by group, so that two transfers to the device serve all groups.
        groups = list(_group_steps(image_indices.tolist(), operation_indices.tolist()))
        step_order = [step_index for _, step_indices in groups for step_index in step_indices]
        group_sizes = [len(step_indices) for _, step_indices in groups]
        indices_per_group = to_device(image_indices[step_order], images.device).split(group_sizes)
        params_per_group = _make_params(magnitudes[step_order], uniforms[step_order], images).split(group_sizes)

        for (operation_index, _), indices, params in zip(groups, indices_per_group, params_per_group, strict=True):
            _apply_operation(ALL_OPERATIONS[OPERATION_NAMES[operation_index]], views, indices, params)
        return views

    def _sample_steps(self, image_count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the image index, operation index and magnitude of each step to run, sorted by image index."""
        sub_policy_indices = self._sample_sub_policies(image_count, rng)
        steps = self.step_table[sub_policy_indices].reshape(image_count, -1, STEP_FIELD_COUNT)
        operation_indices, probabilities, max_magnitudes, is_varying, deviations = steps.transpose(2, 0, 1)
        is_step_sampled = rng.random(probabilities.shape) < probabilities
        is_image_sampled = rng.random((image_count, 1)) < self.policy_probability
        is_active = is_step_sampled & is_image_sampled
        magnitudes = max_magnitudes * np.where(is_varying, rng.random(probabilities.shape), 1)
        if self.step_table[..., -1].any():  # a policy without deviations draws nothing more from `rng`
            magnitudes = rng.normal(magnitudes, deviations).clip(0, 1)
        image_indices = np.nonzero(is_active)[0]
        return image_indices, operation_indices[is_active].astype(int), magnitudes[is_active]

    def _sample_sub_policies(self, image_count: int, rng: np.random.Generator) -> np.ndarray:
        """Return sub-policy indices (image_count, draw_count), sampled in proportion to their weights.

        This is the Gumbel-max trick: the argmax of log weight plus Gumbel noise is one weighted sample, and the top k
        are k samples without replacement.
        """
        sub_policy_count = len(self.log_weights)
        if self.with_replacement:
            scores = self.log_weights + rng.gumbel(size=(image_count, self.draw_count, sub_policy_count))
            return scores.argmax(2)
        scores = self.log_weights + rng.gumbel(size=(image_count, sub_policy_count))
        return (-scores).argsort(1)[:, : self.draw_count]


def _make_step_table(policy: Policy) -> np.ndarray:
    """Return the steps of `policy` as an array (sub-policies, steps, STEP_FIELD_COUNT), padded with probability 0."""
    max_step_count = max((len(sub_policy.operations) for sub_policy in policy.sub_policies), default=0)
    step_table = np.zeros((len(policy.sub_policies), max_step_count, STEP_FIELD_COUNT))
    for sub_policy_index, sub_policy in enumerate(policy.sub_policies):
        for step_index, step in enumerate(sub_policy.operations):
            operation_index = OPERATION_NAMES.index(step.name)
            fields = operation_index, step.probability, step.magnitude, step.varies, step.deviation
            step_table[sub_policy_index, step_index] = fields
    return step_table


def _group_steps(image_indices: list[int], operation_indices: list[int]) -> Iterator[tuple[int, list[int]]]:
    """Yield (operation index, step indices) for groups of steps that can run in one call.

    Step i applies `operation_indices[i]` to the image `image_indices[i]`, and `image_indices` must be sorted. The steps
    of one image are yielded in their given order: a step is ready once its predecessor has been yielded.

    The overhead of a call exceeds the cost of a few images. To minimise the calls, the next group is that of the
    operation with the largest fraction of its remaining steps ready.
    """
    step_count = len(image_indices)
    ready_steps_by_operation: dict[int, list[int]] = defaultdict(list)
    remaining_counts = Counter(operation_indices)

    def get_ready_fraction(operation_index: int) -> float:
        return len(ready_steps_by_operation[operation_index]) / remaining_counts[operation_index]

    # The first step of each image has no predecessor.
    unblocked_steps = [
        step for step in range(step_count) if step == 0 or image_indices[step - 1] != image_indices[step]
    ]
    while unblocked_steps or ready_steps_by_operation:
        for step in unblocked_steps:
            ready_steps_by_operation[operation_indices[step]].append(step)
        operation_index = max(ready_steps_by_operation, key=get_ready_fraction)
        group = ready_steps_by_operation.pop(operation_index)
        remaining_counts[operation_index] -= len(group)
        yield operation_index, group
        unblocked_steps = [
            step + 1 for step in group if step + 1 < step_count and image_indices[step + 1] == image_indices[step]
        ]


def _sample_uniforms(row_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return float32 samples (row_count, UNIFORMS_PER_IMAGE) of the uniform distribution on [0, 1)."""
    return rng.random((row_count, UNIFORMS_PER_IMAGE), dtype=np.float32)


def _make_params(magnitudes: np.ndarray, uniforms: np.ndarray, original_batch: Tensor) -> TransformParams:
    """Return `magnitudes` (N,) and `uniforms` as parameters on the device of `original_batch`, in one transfer."""
    columns = to_device(np.column_stack([magnitudes.astype(np.float32), uniforms]), original_batch.device)
    return TransformParams(columns[:, :1, None, None], columns[:, 1:], original_batch)


def _apply_operation(operation: Operation, views: Tensor, indices: Tensor, params: TransformParams) -> None:
    """Replace `views[indices]` in place with the output of `operation`, clamped to [0, 1]. `views` is contiguous."""
    transformed_views = operation(views.index_select(0, indices), params).clamp_(0, 1)
    _copy_rows(views.view(len(views), -1), indices, transformed_views.flatten(1))


def _copy_rows(destination: Tensor, row_indices: Tensor, source: Tensor) -> None:
    """Set `destination[row_indices] = source` for float32 matrices.

    On a CPU, `index_copy_` copies one element at a time. Viewing four float32 values as one complex128, the widest
    dtype, moves the same bytes in a quarter of the iterations; there is no complex arithmetic. Some other devices
    do not support complex128, and autograd does not propagate through a dtype view.
    """
    if destination.is_cpu and destination.shape[1] % FLOAT32_PER_COMPLEX128 == 0 and not destination.requires_grad:
        destination, source = destination.view(torch.complex128), source.view(torch.complex128)
    destination.index_copy_(0, row_indices, source)

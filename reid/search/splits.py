"""A search split: source images that train a child model (D_M), and held-out ones that score policies (D_A)."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from reid.data.samplers import group_indices_by_label, sample_indices
from reid.data.store import ImageStore, LabelledStore
from reid.runtime.device import to_device
from reid.utils.errors import ReidError

TRAINING_FRACTION = 0.6
TARGET_IMAGE_COUNT = 512


@dataclass(frozen=True)
class SearchSplit:
    training_store: LabelledStore
    held_out_images: Tensor
    held_out_labels: Tensor
    target_images: Tensor


def sample_search_split(
    source: LabelledStore, target: ImageStore, max_identity_count: int, held_out_count: int, rng: np.random.Generator
) -> SearchSplit:
    """Split up to `max_identity_count` identities of `source`, and sample the images of `target` to compare with."""
    training_indices, held_out_indices = split_each_identity(source.labels, max_identity_count, rng)
    identities, training_labels = np.unique(source.labels[training_indices], return_inverse=True)
    held_out_indices = rng.permutation(held_out_indices)[:held_out_count]
    return SearchSplit(
        source.select_subset(training_indices, training_labels),
        source.get_images(held_out_indices),
        to_device(np.searchsorted(identities, source.labels[held_out_indices]), source.device),
        target.get_images(sample_indices(len(target), TARGET_IMAGE_COUNT, rng)),
    )


def split_each_identity(
    labels: np.ndarray, max_identity_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return training and held-out indices into `labels`, both with images of the same sampled identities."""
    groups = [rng.permutation(group) for group in group_indices_by_label(labels) if len(group) > 1]
    if len(groups) < 2:
        raise ReidError("The search needs two source identities with two images each. Add images, or use `reid train`.")
    training_parts, held_out_parts = [], []
    for group_index in sample_indices(len(groups), max_identity_count, rng):
        group = groups[group_index]
        training_count = int(TRAINING_FRACTION * len(group) + 0.5)
        training_parts.append(group[:training_count])
        held_out_parts.append(group[training_count:])
    return np.concatenate(training_parts), np.concatenate(held_out_parts)

"""Samplers that return all batch indices of a round at once, with one row per training step."""

import math

import numpy as np


def sample_shuffled_batches(
    indices: np.ndarray, step_count: int, batch_size: int, rng: np.random.Generator
) -> np.ndarray:
    """Return batches (step_count, batch_size) of `indices`, taken from consecutive shuffled epochs."""
    sample_count = step_count * batch_size
    epoch_count = math.ceil(sample_count / max(len(indices), 1))
    epochs = [rng.permutation(indices) for _ in range(epoch_count)]
    samples = np.concatenate(epochs) if epochs else indices[:0]
    return samples[:sample_count].reshape(step_count, batch_size)


def sample_pk_batches(
    labels: np.ndarray, step_count: int, batch_size: int, instance_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return batches (step_count, batch_size) of indices into `labels`: P labels with K consecutive indices each.

    K is `instance_count`, and P is `batch_size // instance_count`. All non-negative labels are sampled equally often,
    and negative ones never. Labels and indices repeat within a batch if there are too few to fill it.
    """
    index_groups = group_indices_by_label(labels)
    labels_per_batch = batch_size // instance_count
    sampled_groups = sample_shuffled_batches(np.arange(len(index_groups)), step_count, labels_per_batch, rng)
    # `np.resize` truncates a large group and repeats a small one.
    instances = [np.resize(rng.permutation(index_groups[group]), instance_count) for group in sampled_groups.flat]
    return np.array(instances, dtype=np.int64).reshape(step_count, batch_size)


def group_indices_by_label(labels: np.ndarray) -> list[np.ndarray]:
    """Return one array of indices into `labels` for each non-negative label, in ascending order of label."""
    sorted_indices = np.argsort(labels, kind="stable")
    sorted_indices = sorted_indices[labels[sorted_indices] >= 0]
    if not len(sorted_indices):
        return []
    group_starts = np.flatnonzero(np.diff(labels[sorted_indices])) + 1
    return np.split(sorted_indices, group_starts)


def sample_indices(population_size: int, max_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return up to `max_count` distinct indices below `population_size`, in random order."""
    return rng.permutation(population_size)[:max_count]

"""Calibration of the similarity threshold that gives a chosen false-match rate."""

import math
from typing import TypedDict

import numpy as np

from reid.data.crop_table import CropTable
from reid.data.exclusion import encode_test_labels
from reid.evaluation.benchmark import get_test_sets
from reid.evaluation.bootstrap import compute_confidence_interval, sample_identity_weights
from reid.evaluation.embeddings import Embeddings
from reid.evaluation.ranking import FeatureSet
from reid.retrieval.label_check import check_labels_above_chance
from reid.utils.errors import ReidError

MIN_FALSE_MATCH_COUNT = 10
MAX_PAIR_COUNT = 2**27
BOOTSTRAP_SAMPLE_COUNT = 200
# Resampling moves the threshold among the most similar false pairs only, so only that tail is sorted. Where it would
# be longer than MAX_TAIL_LENGTH, the tail of a random sample of the pairs is used, which bounds the cost.
TAIL_FACTOR, MAX_TAIL_LENGTH = 3, 200_000


class Threshold(TypedDict):
    """A similarity threshold, its 95% interval, and the fractions of false and true pairs that reach it.

    `true_match_rate` is None if no identity occurs in two cameras.
    """

    threshold: float
    interval: list[float]
    false_match_rate: float
    true_match_rate: float | None
    identities: int
    false_pairs: int
    true_pairs: int


def check_false_match_rate(rate: float) -> None:
    if not 0 < rate < 1:
        raise ReidError(f"--rate must be a fraction between 0 and 1, such as 0.01 for 1%; got {rate:g}.")


def get_threshold_mask(crops: CropTable, dataset_name: object) -> np.ndarray:
    """Return the mask of the `crops` to calibrate on: the labelled rows, of the test splits if those have labels."""
    mask = crops.ids != ""
    if crops.has_test_labels:
        mask &= crops.splits != "train"
    if not mask.any():
        raise ReidError(f"A threshold needs identities, and {dataset_name} has none; see `reid inspect`.")
    return mask


def get_pair_sets(embeddings: Embeddings) -> tuple[FeatureSet, FeatureSet | None]:
    """Return the query and gallery of `embeddings` or, without those splits, all rows and None."""
    if embeddings.crops.has_test_labels and "query" in embeddings.crops.splits:
        return get_test_sets(embeddings)
    ids, exclusion_keys = encode_test_labels(embeddings.crops)
    return FeatureSet(embeddings.features, ids, embeddings.cameras, exclusion_keys), None


def find_threshold(row_set: FeatureSet, column_set: FeatureSet | None, rate: float) -> Threshold:
    """Return the threshold that the fraction `rate` of the pairs of different identities reach.

    The pairs are those between the unit features of `row_set` and `column_set`, or within `row_set` if `column_set` is
    None. Above MAX_PAIR_COUNT pairs, the images are sampled.
    """
    pair_multiplicity = 2 if column_set is None else 1  # within one set, the matrix holds each pair twice
    column_set = column_set or row_set
    fraction = min(1, math.sqrt(MAX_PAIR_COUNT / (len(row_set.ids) * len(column_set.ids))))
    row_set, column_set = _sample_rows(row_set, fraction), _sample_rows(column_set, fraction)
    identities, identity_codes = np.unique(np.concatenate([row_set.ids, column_set.ids]), return_inverse=True)
    row_ids, column_ids = np.split(identity_codes, [len(row_set.ids)])
    similarities = row_set.features @ column_set.features.T
    has_same_id = row_ids[:, None] == column_ids

    false_pair_count = similarities.size - np.count_nonzero(has_same_id)
    if false_pair_count // pair_multiplicity * rate < MIN_FALSE_MATCH_COUNT:
        raise ReidError(
            f"Too few pairs: a rate of {rate:g} needs {math.ceil(MIN_FALSE_MATCH_COUNT / rate):,} pairs of different "
            f"people, and {len(identities)} people give {false_pair_count // pair_multiplicity:,}. Label more "
            "people, or choose a higher rate."
        )
    check_labels_above_chance(row_set, column_set, similarities)
    true_similarities = similarities[
        has_same_id & (row_set.get_exclusion_keys()[:, None] != column_set.get_exclusion_keys())
    ]
    similarities[has_same_id] = -np.inf
    offsets = _bootstrap_threshold_offsets(similarities, row_ids, column_ids, rate, false_pair_count)

    # The threshold is the next float32 above the most similar false pair that `rate` rejects.
    flat_similarities = similarities.ravel()
    first_rejected_index = -1 - int(rate * false_pair_count)
    flat_similarities.partition(first_rejected_index)
    threshold = float(np.nextafter(flat_similarities[first_rejected_index], np.float32(np.inf)))
    return Threshold(
        threshold=threshold,
        interval=compute_confidence_interval(threshold + offsets),
        false_match_rate=rate,
        true_match_rate=float(np.mean(true_similarities >= threshold)) if len(true_similarities) else None,
        identities=len(identities),
        false_pairs=int(false_pair_count) // pair_multiplicity,
        true_pairs=len(true_similarities) // pair_multiplicity,
    )


def _sample_rows(feature_set: FeatureSet, fraction: float) -> FeatureSet:
    """Return `fraction` of the rows of `feature_set`, in a fixed random order."""
    rows = np.random.default_rng(0).permutation(len(feature_set.ids))[: math.ceil(fraction * len(feature_set.ids))]
    return FeatureSet(
        feature_set.features[rows],
        feature_set.ids[rows],
        feature_set.cameras[rows],
        feature_set.get_exclusion_keys()[rows],
    )


def _bootstrap_threshold_offsets(
    similarities: np.ndarray, row_ids: np.ndarray, column_ids: np.ndarray, rate: float, false_pair_count: int
) -> np.ndarray:
    """Return the change in the threshold for `rate` in each bootstrap sample of the identities.

    `similarities` must be -inf wherever `row_ids` and `column_ids` are equal; `false_pair_count` entries remain.
    """
    required_tail_length = min(1, TAIL_FACTOR * rate) * false_pair_count
    sampled_fraction = min(1, MAX_TAIL_LENGTH / required_tail_length)
    values, sampled_pairs = similarities.ravel(), None
    if sampled_fraction < 1:
        sampled_pairs = np.random.default_rng(0).integers(
            len(values), size=round(sampled_fraction * len(values)), dtype=np.uint32
        )
        values = values[sampled_pairs]
    tail_length = min(MAX_TAIL_LENGTH, int(np.count_nonzero(values > -np.inf)))
    min_tail_value = np.partition(values, -tail_length)[-tail_length]
    tail_indices = np.flatnonzero(values >= min_tail_value)[: 2 * MAX_TAIL_LENGTH]  # ties can exceed the tail length
    tail_indices = tail_indices[np.argsort(-values[tail_indices])]
    tail_pairs = tail_indices if sampled_pairs is None else sampled_pairs[tail_indices]
    tail_rows, tail_columns = np.divmod(tail_pairs, len(column_ids))
    tail_values, tail_row_ids, tail_column_ids = values[tail_indices], row_ids[tail_rows], column_ids[tail_columns]
    identity_count = int(max(row_ids.max(), column_ids.max())) + 1
    row_counts, column_counts = (np.bincount(ids, minlength=identity_count) for ids in (row_ids, column_ids))

    def compute_threshold(weights: np.ndarray) -> float:
        """Return the similarity of the first rejected false pair, with each identity counted `weights` times."""
        row_weights, column_weights = weights * row_counts, weights * column_counts
        false_pair_weight = row_weights.sum() * column_weights.sum() - row_weights @ column_weights
        allowed_weight = rate * sampled_fraction * false_pair_weight
        cumulative_weights = np.cumsum(weights[tail_row_ids] * weights[tail_column_ids])
        index = np.searchsorted(cumulative_weights, allowed_weight, "right")
        return float(tail_values[min(index, len(tail_values) - 1)])

    identity_weights = sample_identity_weights(identity_count, BOOTSTRAP_SAMPLE_COUNT)
    estimates = [compute_threshold(weights) for weights in identity_weights]
    return np.array(estimates) - compute_threshold(np.ones(identity_count))

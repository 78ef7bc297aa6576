import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from reid.evaluation.ranking import FeatureSet
from reid.retrieval import threshold
from reid.retrieval.threshold import find_threshold
from reid.utils.errors import ReidError


def make_feature_set(rng, identity_count, images_per_identity):
    ids = np.arange(identity_count * images_per_identity) // images_per_identity
    features = rng.normal(size=(identity_count, 16))[ids] + 0.7 * rng.normal(size=(len(ids), 16))
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    return FeatureSet(features.astype(np.float32), ids, np.arange(len(ids)) % 2)


@pytest.mark.parametrize("rate", [0.01, 0.2])
def test_find_threshold_rates_match_reference_loops(rng, rate):
    feature_set = make_feature_set(rng, 20, 4)
    result, false_similarities, true_similarities = find_threshold(feature_set, None, rate), [], []
    for i in range(80):
        for j in range(i):
            if feature_set.ids[i] != feature_set.ids[j] or feature_set.cameras[i] != feature_set.cameras[j]:
                (true_similarities if feature_set.ids[i] == feature_set.ids[j] else false_similarities).append(
                    feature_set.features[i] @ feature_set.features[j]
                )
    assert (result["false_pairs"], result["true_pairs"], result["identities"]) == (
        len(false_similarities),
        len(true_similarities),
        20,
    )
    assert np.sum(np.array(false_similarities) >= result["threshold"]) == pytest.approx(
        rate * len(false_similarities), abs=1.01
    )
    assert result["true_match_rate"] == pytest.approx(np.mean(np.array(true_similarities) >= result["threshold"]))


def test_find_threshold_interval_is_unchanged_by_repeated_images(rng):
    feature_set = make_feature_set(rng, 30, 3)
    repeated_set = FeatureSet(
        *(np.repeat(column, 5, 0) for column in (feature_set.features, feature_set.ids, feature_set.cameras))
    )
    original_result, repeated_result = find_threshold(feature_set, None, 0.05), find_threshold(repeated_set, None, 0.05)
    assert original_result["interval"][0] < original_result["threshold"] < original_result["interval"][1]
    assert repeated_result["interval"] == pytest.approx(original_result["interval"], abs=1e-3)


def test_find_threshold_rejects_rate_with_too_few_pairs(rng):
    with pytest.raises(ReidError, match=r"Too few pairs.*20 people give 6,840"):
        find_threshold(make_feature_set(rng, 20, 6), None, 1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_find_threshold_rejects_track_numbers_as_identities(seed):
    rng = np.random.default_rng(seed)
    feature_set = make_feature_set(rng, 30, 8)
    track_numbers = np.stack([rng.permutation(30) for _ in range(2)])[feature_set.cameras, feature_set.ids]
    with pytest.raises(ReidError, match="labels are at chance"):
        find_threshold(replace(feature_set, ids=track_numbers), None, 0.01)


def test_find_threshold_gives_same_threshold_and_similar_interval_with_sampled_tail(rng, monkeypatch):
    feature_set = make_feature_set(rng, 100, 8)
    exact = find_threshold(feature_set, None, 0.1)
    monkeypatch.setattr(threshold, "MAX_TAIL_LENGTH", 40_000)
    sampled = find_threshold(feature_set, None, 0.1)
    assert sampled["threshold"] == exact["threshold"]
    assert sampled["interval"] == pytest.approx(exact["interval"], abs=0.25 * np.ptp(exact["interval"]))


def test_find_threshold_memory_is_independent_of_rate(rng, monkeypatch):
    monkeypatch.setattr(threshold, "MAX_TAIL_LENGTH", 20_000)
    feature_set, peak_byte_counts = make_feature_set(rng, 300, 6), []
    for rate in (0.01, 0.5):
        tracemalloc.start()
        find_threshold(feature_set, None, rate)
        peak_byte_counts.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peak_byte_counts[1] < 1.2 * peak_byte_counts[0]

"""Each step of linking against a naive version."""

from itertools import combinations

import numpy as np
import pytest
from linking_helpers import TRANSIT_SECONDS, make_tracks, simulate_crops

from reid.data.crop_table import CropTable
from reid.neighbours import blocks, centring, transit_times
from reid.retrieval.linking import appearance, dendrogram
from reid.retrieval.linking.linker import Links
from reid.retrieval.linking.summary import summarize_links
from reid.retrieval.linking.tracks import TrackTable


def normalize_rows(features):
    return features / np.linalg.norm(features, axis=1, keepdims=True)


def test_sum_features_equals_loop_over_crops(rng):
    crops = CropTable.from_columns([""] * 50, cameras=rng.choice(["a", "b"], 50), tracks=rng.choice(["9", "10"], 50))
    features, tracks = rng.random((50, 4), dtype=np.float32), TrackTable.from_crops(crops)
    sums = tracks.sum_features((rows, features[rows]) for rows in (slice(0, 3), slice(3, 50)))
    keys = [("a", "9"), ("a", "10"), ("b", "9"), ("b", "10")]
    expected = [features[(crops.cameras == camera) & (crops.tracks == name)].sum(axis=0) for camera, name in keys]
    np.testing.assert_allclose(sums, expected, rtol=1e-5)


def test_compute_scores_equals_dense_csls(rng):
    tracks, features = make_tracks(*simulate_crops(rng))
    centred = normalize_rows(features)
    centred -= centred.sum(axis=0) / (len(centred) + centring.PRIOR_ROW_COUNT)
    for mask in (tracks.cameras == camera for camera in range(3)):
        centred[mask] -= centred[mask].sum(axis=0) / (mask.sum() + centring.PRIOR_ROW_COUNT)
    cosines = normalize_rows(centred) @ normalize_rows(centred).T
    hubness = appearance.HUBNESS_WEIGHT * np.sort(cosines)[:, -1 - appearance.NEIGHBOUR_COUNT : -1].mean(axis=1)
    scores = appearance.Appearance.from_features(features, tracks.cameras).compute_scores(np.arange(len(tracks)))
    np.testing.assert_allclose(scores, cosines - (hubness[:, None] + hubness) / 2, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_dendrogram_equals_greedy_constrained_average_linkage(seed):
    rng, threshold = np.random.default_rng(seed), 0.1
    scores, conflicts, hubness = rng.normal(0, 0.2, (16, 16)), rng.random((16, 16)) < 0.1, rng.uniform(0, 0.4, 16)
    scores, conflicts = scores + scores.T, conflicts | conflicts.T
    clusters = [[row] for row in range(16)]
    while True:
        pairs = [pair for pair in combinations(clusters, 2) if not conflicts[np.ix_(*pair)].any()]
        first, second = max(pairs, key=lambda pair: scores[np.ix_(*pair)].mean())
        if scores[np.ix_(first, second)].mean() < threshold:
            break
        clusters = [first + second, *(cluster for cluster in clusters if cluster not in (first, second))]
    silhouette = 0
    for cluster in clusters:
        for row in cluster:
            intra_scores = [scores[row, other] for other in cluster if other != row]
            nearest_scores = [scores[row, other].mean() for other in clusters if other is not cluster]
            silhouette += np.mean(intra_scores or [dendrogram.SINGLETON_COSINE - hubness[row]])
            silhouette -= dendrogram.NEAREST_WEIGHT * max(*nearest_scores, dendrogram.MIN_NEAREST_COSINE - hubness[row])

    tree = dendrogram.Dendrogram(scores, conflicts, hubness)
    labels = tree.cut(threshold).labels
    assert sorted(np.flatnonzero(labels == label).tolist() for label in set(labels)) == sorted(map(sorted, clusters))
    assert tree.compute_silhouettes(np.array([-1, threshold, 1]))[1] == pytest.approx(silhouette)


def test_partition_tracks_puts_each_track_in_one_block_within_limit(rng, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_BLOCK_SIZE", 64)
    partition = blocks.partition_tracks(rng.integers(500, size=(500, 5)), rng.random((500, 5)))
    assert sorted(np.concatenate(partition)) == list(range(500)) and max(map(len, partition)) <= 64


def test_sum_in_windows_equals_masked_sums(rng):
    positions, weights, centres = rng.integers(2000, size=300), rng.random(300), rng.integers(2000, size=40)
    is_inside = np.abs(positions - centres[:, None, None]) <= transit_times.WINDOW_RADII[:, None]
    np.testing.assert_allclose(
        transit_times.sum_in_windows(positions, weights, centres), is_inside @ weights, atol=1e-9
    )


@pytest.mark.parametrize("time_step", [0.1, 500, 1e9])
def test_gap_likelihood_ratio_averages_one_over_unrelated_pairs(rng, time_step):
    crops, features = simulate_crops(rng, person_count=150)
    tracks, _ = make_tracks(crops.with_columns(times=crops.times // time_step * time_step), features)
    identities = tracks.names.astype(int) // 3
    models = transit_times.fit_gap_models(tracks.cameras, tracks.times, identities)
    ratios = np.exp(transit_times.compute_time_scores(models, tracks.cameras, tracks.times) / transit_times.TIME_WEIGHT)
    assert set(models) == {(0, 1), (0, 2), (1, 2)} and (ratios == ratios.T).all()
    assert ratios[tracks.cameras[:, None] != tracks.cameras].mean() == pytest.approx(1, abs=0.3)
    if time_step < TRANSIT_SECONDS:
        assert np.median(ratios[identities[:, None] == identities]) > 20


@pytest.mark.parametrize(
    ("times", "expected_flows"),
    [
        ([0, 50, 20, 10, 40, 5], [("a", "b", 2, 15.0), ("b", "a", 1, 40.0)]),
        (np.nan, [("a", "b", 2, None)]),
    ],
)
def test_summarize_links_counts_people_and_flows(times, expected_flows):
    crops = CropTable.from_columns([""] * 6, cameras=list("aaabbb"), tracks=list("123123"), times=times)
    links = Links(np.array([0, 0, 1, 0, 1, 2]), np.array([0.95, 0.5, 0.95, 0.95, 0.9, 1]), 0.0, uses_times=False)
    summary = summarize_links(TrackTable.from_crops(crops), links)
    counts = [summary[key] for key in ("people", "people_in_several_cameras", "linked_tracks", "confident_tracks")]
    assert counts == [3, 2, 5, 3]
    assert summary["cameras"]["b"] == {"tracks": 3, "people": 3, "people_in_other_cameras": 2}
    assert [tuple(flow.values()) for flow in summary["flows"]] == expected_flows

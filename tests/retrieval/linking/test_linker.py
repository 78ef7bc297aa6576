from itertools import combinations

import numpy as np
import pytest
from linking_helpers import compute_pair_f1, make_tracks, simulate_crops

from reid.data.crop_table import CropTable
from reid.neighbours import blocks
from reid.retrieval.linking import appearance
from reid.retrieval.linking.linker import link_tracks


def link_crops(crops, features):
    """Return the identity and the confidence of each crop."""
    tracks, track_features = make_tracks(crops, features)
    links = link_tracks(tracks, track_features)
    return links.identities[tracks.crop_tracks], links.confidences[tracks.crop_tracks]


@pytest.mark.parametrize(("person_count", "singleton_count"), [(40, 0), (20, 60), (0, 60), (4, 1)])
def test_link_tracks_recovers_people_and_leaves_singletons_alone(rng, person_count, singleton_count):
    crops, features = simulate_crops(rng, person_count, singleton_count)
    identities, _ = link_crops(crops, features)
    assert len(set(identities)) == len(set(zip(identities, crops.ids, strict=True))) == len(set(crops.ids))


def test_link_tracks_keeps_people_with_more_tracks_than_neighbours(rng):
    crops, features = simulate_crops(rng, person_count=6, noise=0)
    crops, features = crops[np.arange(18).repeat(15)], features.repeat(15, axis=0)
    crops = crops.with_columns(tracks=list(map(str, range(len(crops)))), times=np.nan)
    identities, _ = link_crops(crops, features + rng.normal(0, 0.5, features.shape).astype(np.float32))
    assert compute_pair_f1(crops.ids, identities) == 1


def test_link_tracks_gains_from_times_and_tolerates_wrong_clocks(rng):
    crops, features = simulate_crops(rng, person_count=80, noise=1.1)

    def compute_f1(times):
        return compute_pair_f1(crops.ids, link_crops(crops.with_columns(times=times), features)[0])

    f1_without_times, f1_with_times = compute_f1(np.nan), compute_f1(crops.times)
    assert f1_with_times > f1_without_times + 0.05
    assert compute_f1(crops.times + 3600 * (crops.cameras == "1")) == pytest.approx(f1_with_times, abs=0.01)
    assert compute_f1(rng.permutation(crops.times)) > f1_without_times - 0.03
    assert compute_f1(np.where(rng.random(len(crops)) < 0.5, np.nan, crops.times)) > f1_without_times - 0.03


@pytest.mark.parametrize("seed", range(5))
def test_link_tracks_never_merges_tracks_that_overlap_in_one_camera(seed):
    rng = np.random.default_rng(seed)
    cameras, starts = rng.choice(["a", "b"], 60), rng.integers(0, 60, 60)
    ends = starts + rng.integers(0, 8, 60)
    crops = CropTable.from_columns(
        [""] * 120, cameras=[*cameras] * 2, tracks=[*map(str, range(60))] * 2, times=[*starts, *ends]
    )
    features = rng.normal(size=(10, 32))[np.arange(60) % 10].astype(np.float32)
    identities, _ = link_crops(crops, np.concatenate([features, features]))
    linked_pairs = [pair for pair in combinations(range(60), 2) if identities[pair[0]] == identities[pair[1]]]
    assert len(linked_pairs) > 30
    for first, second in linked_pairs:
        assert cameras[first] != cameras[second] or ends[first] < starts[second] or ends[second] < starts[first]


def test_link_tracks_ignores_order_of_crops(rng):
    crops, features = simulate_crops(rng, noise=1.1)
    order = rng.permutation(len(crops))
    np.testing.assert_array_equal(
        link_crops(crops[order], features[order]), np.array(link_crops(crops, features))[:, order]
    )


def test_link_tracks_gives_wrong_links_lower_confidence(rng):
    crops, features = simulate_crops(rng, person_count=80, singleton_count=80, noise=1.1)
    identities, confidences = link_crops(crops.with_columns(times=np.nan), features)
    is_linked = np.bincount(identities)[identities] > 1
    is_correct = np.array([len(set(crops.ids[identities == identity])) == 1 for identity in identities])
    assert confidences[is_linked & is_correct].mean() > confidences[~is_correct].mean() + 0.03


def test_link_tracks_recovers_people_across_blocks_and_projection(rng, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_BLOCK_SIZE", 96)
    monkeypatch.setattr(appearance, "MAX_UNPROJECTED_TRACK_COUNT", 100)
    monkeypatch.setattr(appearance, "PROJECTED_DIM", 32)
    crops, features = simulate_crops(rng, person_count=100)
    assert compute_pair_f1(crops.ids, link_crops(crops, features)[0]) > 0.98


@pytest.mark.parametrize("track_count", [1, 2, 3])
@pytest.mark.parametrize("feature_value", [0, 1])
def test_link_tracks_returns_valid_confidences_for_degenerate_features(rng, track_count, feature_value):
    crops, features = simulate_crops(rng, person_count=1)
    identities, confidences = link_crops(crops[:track_count], np.full_like(features[:track_count], feature_value))
    assert len(identities) == track_count and ((confidences >= 0) & (confidences <= 1)).all()


def test_link_tracks_gives_near_match_low_confidence_when_nothing_is_linked(rng):
    crops, _ = simulate_crops(rng, person_count=0, singleton_count=30)
    features = np.eye(30, dtype=np.float32)
    features[1, 0] = 0.45
    identities, confidences = link_crops(crops, features)
    assert len(set(identities)) == 30 and confidences[:2].max() < 0.99 < confidences[2:].min()

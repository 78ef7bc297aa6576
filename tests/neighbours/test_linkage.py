import numpy as np
import pytest
import torch
from site_features import compute_pair_f1, simulate_site
from torch.nn import functional as F

from reid.neighbours import blocks, linkage
from reid.neighbours.linkage import Nodes, link_images


def link_site(site, tracks=None, times=None):
    image_count = len(site.ids)
    tracks = np.arange(image_count) if tracks is None else tracks
    return link_images(site.features, site.cameras, tracks, np.full(image_count, np.nan) if times is None else times)


def test_node_scores_equal_naive_csls_per_camera(rng, monkeypatch):
    monkeypatch.setattr(linkage, "ROWS_PER_BATCH", 16)
    features, cameras = F.normalize(torch.rand(50, 8)).numpy(), rng.permutation(np.repeat([0, 1, 2], [35, 13, 2]))

    def compute_hubness(row, camera):
        cosines = [features[row] @ features[other] for other in np.flatnonzero(cameras == camera) if other != row]
        return 0.8 * np.mean(sorted(cosines)[-[3, 2, 1][camera] :])

    nodes = Nodes.from_images(features, cameras, np.arange(50), torch.device("cpu"))
    scores = nodes.compute_scores(np.arange(50))
    for first, second in rng.integers(50, size=(200, 2)):
        hubness = compute_hubness(first, cameras[second]) + compute_hubness(second, cameras[first])
        assert scores[first, second] == pytest.approx(features[first] @ features[second] - hubness / 2, abs=1e-5)


@pytest.mark.parametrize(("person_count", "camera_count", "frame_count"), [(150, 2, 1), (80, 2, 2), (25, 3, 24)])
def test_link_images_recovers_people_in_sparse_data_and_video(person_count, camera_count, frame_count):
    site = simulate_site(person_count, camera_count, frame_count)
    assert compute_pair_f1(link_site(site), site) > 0.95


def test_link_images_recovers_people_across_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "MAX_BLOCK_SIZE", 128)
    site = simulate_site(150, 3, 1)
    assert compute_pair_f1(link_site(site), site) > 0.95


def test_link_images_splits_tracks_that_mix_two_people():
    site = simulate_site(60, 3, 4)
    mixed_tracks = np.where(site.ids % 4 == 1, site.tracks - 3, site.tracks)
    assert compute_pair_f1(link_site(site, mixed_tracks), site) > 0.95


def test_link_images_gains_from_times_and_ignores_clock_offsets_and_random_times(rng):
    site = simulate_site(150, 3, 2, track_noise=1.5)
    untimed, timed, offset, shuffled = (
        compute_pair_f1(link_site(site, site.tracks, times), site)
        for times in (None, site.times, site.times + 3600 * (site.cameras == 1), rng.permutation(site.times))
    )
    assert timed > untimed + 0.1
    assert offset == pytest.approx(timed, abs=0.01) and shuffled == pytest.approx(untimed, abs=0.03)


def test_link_images_leaves_people_of_a_small_camera_unmatched():
    site = simulate_site(100, 2, 1)
    is_kept = np.where(site.cameras == 0, site.ids >= 3, site.ids < 3)
    labels = link_images(site.features[is_kept], site.cameras[is_kept], np.arange(100), np.full(100, np.nan))
    assert (np.bincount(labels)[labels[:3]] == 1).all()


@pytest.mark.parametrize("features", [torch.ones(12, 8), torch.eye(12), torch.ones(1, 8)])
def test_link_images_labels_degenerate_features(features):
    rows = np.arange(len(features))
    labels = link_images(F.normalize(features), rows % 2, rows // 2 * 2 + rows % 2, rows.astype(float))
    assert labels.shape == rows.shape and labels.min() == 0

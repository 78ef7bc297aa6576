import numpy as np
import pytest
from scipy import stats
from site_features import simulate_site
from torch.nn import functional as F

from reid.evaluation.held_out import HeldOutSplit, group_images
from reid.evaluation.margins import compare_margins, compare_margins_by_scale, compute_match_margins


def sample_split(site, rng):
    return HeldOutSplit.sample(site.tracks, site.cameras, 0.2, 150, rng)


def test_match_margins_equal_naive_version(rng):
    site = simulate_site(70, 3, 2, frame_noise=0.5)
    split, features = sample_split(site, rng), site.features.numpy()
    gallery = [np.flatnonzero(site.tracks == track) for track in np.unique(site.tracks[~split.is_held_out])]

    def compute_margin(row, near_rank):
        cosines = [(features[rows] @ features[row]).mean() for rows in gallery]
        best = max(c for c, rows in zip(cosines, gallery, strict=True) if site.cameras[rows[0]] != site.cameras[row])
        near, far = (sorted(cosines, reverse=True)[rank] for rank in (near_rank, 5 * near_rank))
        return np.log(1 + max(-0.5, (best - near) / (near - far)))

    expected = [
        [np.mean([compute_margin(row, rank) for row in np.flatnonzero(site.tracks == track)]) for rank in (15, 21)]
        for track in np.unique(site.tracks[split.is_held_out])
    ]
    np.testing.assert_allclose(compute_match_margins(site.features, site.cameras, split), expected, atol=1e-4)


@pytest.mark.parametrize("degradation", [{"track_noise": 1.2}, {"camera_bias": 1.5}])
@pytest.mark.parametrize("shape", [(150, 2, 1), (30, 3, 10)])
def test_match_margins_fall_with_noise_and_camera_bias(rng, shape, degradation):
    site = simulate_site(*shape, camera_bias=0.3)
    split = sample_split(site, rng)
    before, after = (
        compute_match_margins(features, site.cameras, split)
        for features in (site.features, simulate_site(*shape, **{"camera_bias": 0.3} | degradation).features)
    )
    assert compare_margins_by_scale(before, after)["fine"]["interval"][1] < 0


def test_match_margins_fall_for_tight_clusters_of_strangers(rng):
    site = simulate_site(300, 2, 1, camera_bias=0.3)
    split = sample_split(site, rng)
    clustered_features = F.normalize(site.features[site.ids // 15 * 30] + 0.2 * site.features)
    before, after = (
        compute_match_margins(features, site.cameras, split) for features in (site.features, clustered_features)
    )
    assert compare_margins_by_scale(before, after)["fine"]["interval"][1] < 0


def test_compare_margins_equals_paired_t_interval(rng):
    before, after = rng.normal(size=(2, 12))
    expected = stats.ttest_rel(after, before).confidence_interval(0.9)
    assert compare_margins(before, after)["interval"] == pytest.approx(list(expected))


@pytest.mark.parametrize(("group_count", "expected_count"), [(59, 0), (60, 10), (400, 40), (5000, 150)])
def test_split_holds_out_whole_groups_and_keeps_every_camera(rng, group_count, expected_count):
    groups = rng.permutation(np.arange(group_count).repeat(3))
    cameras = np.minimum(groups, 30)
    split = HeldOutSplit.sample(groups, cameras, 0.1, 150, rng)
    assert split.held_out_count == expected_count and split.is_held_out.sum() == 3 * expected_count
    assert set(cameras[~split.is_held_out]) == set(cameras)


def test_group_images_recovers_tracks_of_video():
    site = simulate_site(25, 3, 20)
    image_count = len(site.ids)
    groups = group_images(site.features, site.cameras, np.arange(image_count), np.full(image_count, np.nan))
    np.testing.assert_array_equal(groups, site.tracks)

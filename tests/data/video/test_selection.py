from pathlib import Path

import numpy as np
import pytest

from reid import ReidError
from reid.data.video import selection
from reid.data.video.boxes import TrackBoxes


def make_boxes(rows):
    """Return the boxes of `rows`, each (frame, track, left, top, right, bottom)."""
    table = np.array(rows, dtype=np.float64)
    return TrackBoxes(Path("tracks.txt"), table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2:])


def sample_boxes(rng):
    keys = np.argwhere(rng.random((40, 6)) < rng.uniform(0.1, 0.9, 6)) + np.array([1, 0])
    origins = rng.integers(0, 150, (len(keys), 2))
    return make_boxes(np.hstack([keys, origins, origins + rng.integers(1, 80, origins.shape)]))


def test_select_boxes_counts_each_skipped_box_under_one_reason():
    rows = [
        (1, 1, -10, 0, 30, 60),
        (1, 1, -10, 0, 30, 60),
        (1, 2, 300, 0, 340, 60),
        (1, 3, 50, 50, 40, 90),
        (2, 1, 0, 0, 40, 20),
        (3, 1, 0, 0, 40, 60),
        (3, -1, 5, 0, 45, 60),
    ]
    boxes = selection.select_boxes(make_boxes(rows), 200, 100, 16)
    assert boxes.corners.tolist() == [[0, 0, 30, 60]]
    assert boxes.skipped_counts == {
        selection.REPEATED: 1,
        selection.EMPTY: 2,
        selection.TINY: 1,
        selection.OVERLAPPED: 1,
        selection.UNTRACKED: 1,
    }


def test_select_boxes_rejects_two_boxes_of_one_track_in_one_frame():
    with pytest.raises(ReidError, match="track 4 two different boxes in frame 2"):
        selection.select_boxes(make_boxes([(2, 4, 0, 0, 40, 60), (2, 4, 90, 0, 130, 60)]), 200, 100, 16)


@pytest.mark.parametrize("seed", range(3))
def test_compute_covered_fractions_equals_pixel_count(seed):
    boxes = sample_boxes(np.random.default_rng(seed))
    masks = np.zeros((len(boxes), 230, 230), dtype=bool)
    for mask, (left, top, right, bottom) in zip(masks, boxes.corners.astype(int), strict=True):
        mask[top:bottom, left:right] = True
    expected = []
    for row, mask in enumerate(masks):
        other_rows = [other for other in np.flatnonzero(boxes.frames == boxes.frames[row]) if other != row]
        expected.append(max((masks[other][mask].mean() for other in other_rows), default=0))
    np.testing.assert_allclose(selection.compute_covered_fractions(boxes), expected)


@pytest.mark.parametrize("max_per_track", [2, 3, 7, 16, 50])
def test_get_subsample_mask_spreads_rows_over_each_track(rng, max_per_track):
    boxes = sample_boxes(rng)
    mask = selection.get_subsample_mask(boxes, max_per_track)
    for track in np.unique(boxes.tracks):
        is_kept = mask[boxes.tracks == track]
        assert is_kept.sum() == min(len(is_kept), max_per_track) and is_kept[0] and is_kept[-1]
        assert np.diff(np.flatnonzero(is_kept)).max(initial=0) < 2 * np.ceil(len(is_kept) / max_per_track)

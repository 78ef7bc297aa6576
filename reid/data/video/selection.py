"""The choice of the boxes that become crops."""

import numpy as np

from reid.data.video.boxes import TrackBoxes
from reid.utils.errors import ReidError

MIN_WIDTH, MIN_HEIGHT = 12, 32  # in pixels
MAX_COVERED_FRACTION = 0.5

# Skip reasons.
REPEATED = "repeated"
EMPTY = "empty or outside the frame"
OVERLAPPED = "heavily overlapped"
UNTRACKED = "without a track"
TINY = "tiny"
SUBSAMPLED = "subsampled from long tracks"


def select_boxes(boxes: TrackBoxes, width: int, height: int, max_per_track: int) -> TrackBoxes:
    """Return the usable `boxes` in pixels of a frame of `width` x `height`, at most `max_per_track` for each track.

    The rows are sorted by frame and track. Every other box is counted in `skipped_counts`, under one reason.
    """
    boxes = _skip_repeated_rows(boxes[np.lexsort((boxes.tracks, boxes.frames))]).clip_to_frame(width, height)
    boxes = boxes.skip_rows((boxes.sizes <= 0).any(axis=1), EMPTY)
    # An untracked or tiny box is not cut, but may still cover another.
    is_usable = (boxes.tracks >= 0) & (boxes.sizes >= (MIN_WIDTH, MIN_HEIGHT)).all(axis=1)
    boxes = boxes.skip_rows(is_usable & (compute_covered_fractions(boxes) > MAX_COVERED_FRACTION), OVERLAPPED)
    boxes = boxes.skip_rows(boxes.tracks < 0, UNTRACKED)
    boxes = boxes.skip_rows((boxes.sizes < (MIN_WIDTH, MIN_HEIGHT)).any(axis=1), TINY)
    return boxes.skip_rows(~get_subsample_mask(boxes, max_per_track), SUBSAMPLED)


def _skip_repeated_rows(boxes: TrackBoxes) -> TrackBoxes:
    """Return `boxes`, sorted by frame and track, without exact repetitions. Refuse two boxes of a track in a frame."""
    is_repeated = np.zeros(len(boxes), dtype=bool)
    is_repeated[1:] = (np.diff(boxes.frames) == 0) & (np.diff(boxes.tracks) == 0) & (boxes.tracks[1:] >= 0)
    for row in np.flatnonzero(is_repeated):
        if (boxes.corners[row] != boxes.corners[row - 1]).any():
            raise ReidError(
                f"{boxes.location} gives track {boxes.tracks[row]} two different boxes in frame {boxes.frames[row]}. "
                "It must hold one run of a tracker on one video."
            )
    return boxes.skip_rows(is_repeated, REPEATED)


def compute_covered_fractions(boxes: TrackBoxes) -> np.ndarray:
    """Return the largest fraction (N,) of each box that one other box of its frame covers.

    `boxes` must be sorted by frame and have positive areas.
    """
    covered_areas = np.zeros(len(boxes))
    first_rows = np.arange(len(boxes))
    # The boxes of a frame are consecutive, so each pass compares all pairs that are `offset` rows apart.
    for offset in range(1, len(boxes)):
        first_rows = first_rows[first_rows + offset < len(boxes)]
        first_rows = first_rows[boxes.frames[first_rows] == boxes.frames[first_rows + offset]]
        if not len(first_rows):
            break
        first, second = boxes.corners[first_rows], boxes.corners[first_rows + offset]
        extents = np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])
        intersection_areas = extents.clip(min=0).prod(axis=1)
        for rows in (first_rows, first_rows + offset):
            covered_areas[rows] = np.maximum(covered_areas[rows], intersection_areas)
    return covered_areas / boxes.sizes.prod(axis=1)


def get_subsample_mask(boxes: TrackBoxes, max_per_track: int) -> np.ndarray:
    """Return a mask (N,) of up to `max_per_track` rows of each track, including its first and its last.

    Each track is divided into equal parts. A part keeps the frame whose number is divisible by the highest power of
    two, so that simultaneous tracks choose the same frames and few frames need a colour conversion.
    """
    order = np.lexsort((boxes.frames, boxes.tracks))
    _, starts, lengths = np.unique(boxes.tracks[order], return_index=True, return_counts=True)
    track_starts, track_lengths = starts.repeat(lengths), lengths.repeat(lengths)
    positions = np.arange(len(boxes)) - track_starts
    parts = track_starts + positions * np.minimum(track_lengths, max_per_track) // track_lengths

    frames = boxes.frames[order]
    priorities = frames & -frames  # the lowest set bit
    priorities[(positions == 0) | (positions == track_lengths - 1)] = np.iinfo(np.int64).max
    priority_order = np.lexsort((-priorities, parts))
    _, first_in_part = np.unique(parts[priority_order], return_index=True)
    mask = np.zeros(len(boxes), dtype=bool)
    mask[order[priority_order[first_in_part]]] = True
    return mask

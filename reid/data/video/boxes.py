"""The boxes that a tracker wrote for one video."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

NO_TRACK = -1
MAX_INDEX = 2**53  # the largest frame or track number; a float64 holds every integer up to it


@dataclass(frozen=True, eq=False)
class TrackBoxes:
    """One row per box of the tracker output at `location`."""

    location: Path
    frames: np.ndarray  # (N,) int64 frame numbers, from 1
    tracks: np.ndarray  # (N,) int64; negative for a detection that belongs to no track
    corners: np.ndarray  # (N, 4) float64: left, top, right, bottom
    is_normalized: bool = False  # whether `corners` are fractions of the frame size instead of pixels
    skipped_counts: dict[str, int] = field(default_factory=dict)  # boxes that are not rows, by reason

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, frames=self.frames[rows], tracks=self.tracks[rows], corners=self.corners[rows])

    def skip_rows(self, mask: np.ndarray, reason: str) -> Self:
        """Return the boxes without the rows in `mask` (N,), which are counted under `reason`."""
        if not mask.any():
            return self
        return replace(self[~mask], skipped_counts=self.skipped_counts | {reason: int(mask.sum())})

    def clip_to_frame(self, width: int, height: int) -> Self:
        """Return the boxes in whole pixels, clipped to a frame of `width` x `height`."""
        frame_extent = np.array([width, height, width, height])
        corners = self.corners * frame_extent if self.is_normalized else self.corners
        return replace(self, corners=corners.round().clip(0, frame_extent), is_normalized=False)

    @property
    def sizes(self) -> np.ndarray:
        """The width and height (N, 2) of each box."""
        return self.corners[:, 2:] - self.corners[:, :2]


def is_index(values: np.ndarray) -> np.ndarray:
    """Return a mask of the `values` that are integers of a magnitude up to MAX_INDEX."""
    return (values == values.round()) & (np.abs(values) <= MAX_INDEX)

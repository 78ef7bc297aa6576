"""The division of unlabelled images into groups, of which some are held out as queries."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from torch import Tensor

from reid.data.labels import encode_labels
from reid.neighbours.linkage import link_images
from reid.neighbours.pseudo_labels import has_tracks

MIN_GROUP_COUNT = 60  # with fewer, nothing is held out
MIN_HELD_OUT_COUNT = 10  # groups


@dataclass(frozen=True, eq=False)
class HeldOutSplit:
    """A group is a track or, without tracks, the images of one camera that seem to show one person.

    Whole groups are held out, since training on one frame of a track nearly amounts to training on the next.
    """

    groups: np.ndarray  # (N,), from 0
    is_held_out: np.ndarray  # (N,)

    @classmethod
    def sample(
        cls, groups: np.ndarray, cameras: np.ndarray, fraction: float, max_count: int, rng: np.random.Generator
    ) -> Self:
        """Hold out `fraction` of `groups` (N,), and at most `max_count`. Each of `cameras` (N,) keeps at least one."""
        group_count = int(groups.max()) + 1
        held_out_count = min(max_count, max(MIN_HELD_OUT_COUNT, round(fraction * group_count)))
        first_group_by_camera = groups[np.unique(cameras, return_index=True)[1]]
        candidates = rng.permutation(np.setdiff1d(groups, first_group_by_camera))
        return cls(groups, np.isin(groups, candidates[: held_out_count if group_count >= MIN_GROUP_COUNT else 0]))

    @property
    def held_out_count(self) -> int:
        """The number of held-out groups."""
        return len(np.unique(self.groups[self.is_held_out]))


def group_images(features: Tensor, cameras: np.ndarray, tracks: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the groups (N,) of HeldOutSplit. The arguments are those of `link_images`."""
    if has_tracks(tracks):
        return encode_labels(tracks.tolist())
    return encode_labels(zip(link_images(features, cameras, tracks, times).tolist(), cameras.tolist(), strict=True))

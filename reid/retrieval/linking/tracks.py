"""The tracks of a set of crops, and their features."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from reid.data.crop_table import CropTable
from reid.neighbours.centring import sum_by_label
from reid.utils.text import sort_naturally


@dataclass(frozen=True, eq=False)
class TrackTable:
    """Columns (T,) with a row per track, sorted by camera and name, so that the order of the crops has no effect."""

    camera_names: list[str]
    cameras: np.ndarray  # indices into `camera_names`
    names: np.ndarray
    starts: np.ndarray  # the time of the first crop in seconds; NaN is unknown
    ends: np.ndarray
    crop_tracks: np.ndarray  # (N,): the row of each crop's track

    @classmethod
    def from_crops(cls, crops: CropTable) -> Self:
        """Return the tracks of `crops`, all of which must have one."""
        camera_names = sort_naturally(set(crops.cameras))
        name_list = sort_naturally(set(crops.tracks))
        keys = _find_indices(crops.cameras, camera_names) * len(name_list) + _find_indices(crops.tracks, name_list)
        track_keys, first_crops, crop_tracks = np.unique(keys, return_index=True, return_inverse=True)
        starts, ends = np.full((2, len(track_keys)), np.nan)
        np.fmin.at(starts, crop_tracks, crops.times)
        np.fmax.at(ends, crop_tracks, crops.times)
        return cls(camera_names, track_keys // len(name_list), crops.tracks[first_crops], starts, ends, crop_tracks)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def times(self) -> np.ndarray:
        """The middle (T,) of each track."""
        return (self.starts + self.ends) / 2

    def get_overlap_mask(self, rows: np.ndarray) -> np.ndarray:
        """Return a mask (R, R) of the pairs of `rows` that are in one camera and have a moment in common."""
        cameras, starts_before_end = self.cameras[rows], self.starts[rows, None] <= self.ends[rows]
        return (cameras[:, None] == cameras) & starts_before_end & starts_before_end.T

    def sum_features(self, batches: Iterable[tuple[slice, np.ndarray]]) -> np.ndarray:
        """Return the sum (T, D) of each track's features, from `batches` of crop rows and their features."""
        sums = None
        for crop_rows, features in batches:
            if sums is None:
                sums = np.zeros((len(self), features.shape[1]), dtype=np.float32)
            tracks, labels = np.unique(self.crop_tracks[crop_rows], return_inverse=True)
            sums[tracks] += sum_by_label(features, labels)
        assert sums is not None
        return sums


def _find_indices(values: np.ndarray, names: list[str]) -> np.ndarray:
    index_by_name = {name: index for index, name in enumerate(names)}
    return np.array([index_by_name[value] for value in values], dtype=np.int64)

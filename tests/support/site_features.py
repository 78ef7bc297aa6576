"""Features with the distributions of real deployments."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional as F

from reid.data.store import ImageStore


@dataclass
class Site:
    features: torch.Tensor
    ids: np.ndarray
    cameras: np.ndarray
    tracks: np.ndarray
    times: np.ndarray

    def make_store(self, has_tracks=False):
        tracks = self.tracks if has_tracks else None
        return ImageStore(torch.empty(0), self.cameras, torch.device("cpu"), tracks=tracks)


def simulate_site(
    person_count, camera_count, frame_count, *, track_noise=0.6, frame_noise=0.1, camera_bias=0.7, seed=0
):
    """Return one track of `frame_count` images for each person and camera. People reach the next camera in 30 s."""
    rng = np.random.default_rng(seed)
    tracks = np.arange(person_count * camera_count).repeat(frame_count)
    ids, cameras = np.divmod(tracks, camera_count)
    terms = zip((1, camera_bias, track_noise, frame_noise), (ids, cameras, tracks, np.arange(len(ids))), strict=True)
    features = sum(scale * rng.normal(size=(labels.max() + 1, 96))[labels] for scale, labels in terms)
    times = rng.uniform(0, 10_000, person_count)[ids] + 30 * cameras + rng.normal(size=tracks.max() + 1)[tracks]
    return Site(F.normalize(torch.from_numpy(features).float()), ids, cameras, tracks, times)


def compute_pair_f1(labels, site):
    """Return the F1 of `labels` over pairs of images from two cameras. Negative labels match nothing."""
    is_cross_camera = site.cameras[:, None] != site.cameras
    predicted = (labels[:, None] == labels) & (labels >= 0) & is_cross_camera
    expected = (site.ids[:, None] == site.ids) & is_cross_camera
    return 2 * (predicted & expected).sum() / (predicted.sum() + expected.sum())

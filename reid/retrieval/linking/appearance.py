"""The similarity of tracks by appearance, corrected for camera bias and for hubs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch.nn import functional as F

from reid.neighbours.centring import centre_with_shrinkage
from reid.neighbours.nearest import find_knn

NEIGHBOUR_COUNT = 20
# Below 1, so that the tracks of a person who fills a whole neighbourhood still score above zero.
HUBNESS_WEIGHT = 0.85
MAX_UNPROJECTED_TRACK_COUNT, PROJECTED_DIM = 20_000, 256
ROWS_PER_BATCH = 256


@dataclass(frozen=True, eq=False)
class Appearance:
    """The score of two tracks is the cosine of their `features` minus the mean of their `hubness`.

    This is CSLS (Conneau et al. 2018): a track that resembles many others needs a higher cosine for the same score.
    """

    features: np.ndarray  # (T, D), unit rows
    hubness: np.ndarray  # (T,)
    neighbours: np.ndarray  # (T, K): each track's nearest others
    neighbour_scores: np.ndarray  # (T, K)

    @classmethod
    def from_features(cls, features: np.ndarray, cameras: np.ndarray) -> Self:
        """Return the appearance of two or more tracks with `features` (T, D) of any norm, in `cameras` (T,)."""
        features = centre_with_shrinkage(features, cameras)
        neighbours = find_knn(_project_features(torch.from_numpy(features)), NEIGHBOUR_COUNT)
        batches = (slice(start, start + ROWS_PER_BATCH) for start in range(0, len(features), ROWS_PER_BATCH))
        cosines = np.concatenate([np.matvec(features[neighbours[rows]], features[rows]) for rows in batches])
        hubness = HUBNESS_WEIGHT * cosines.clip(min=0).mean(axis=1)
        return cls(features, hubness, neighbours, cosines - (hubness[:, None] + hubness[neighbours]) / 2)

    def compute_scores(self, rows: np.ndarray) -> np.ndarray:
        """Return the scores (R, R) of all pairs of `rows`."""
        features, hubness = self.features[rows], self.hubness[rows]
        return features @ features.T - (hubness[:, None] + hubness) / 2


def _project_features(features: torch.Tensor) -> torch.Tensor:
    """Return `features` for the neighbour search. A large set is projected on its leading principal components."""
    if len(features) <= MAX_UNPROJECTED_TRACK_COUNT or features.shape[1] <= PROJECTED_DIM:
        return features
    _, eigenvectors = torch.linalg.eigh(features.T @ features)
    return F.normalize(features @ eigenvectors[:, -PROJECTED_DIM:])

"""The match margin: a label-free measure of how far the best match of a query stands out from the strangers."""

from typing import TypedDict

import numpy as np
from scipy.special import stdtrit
from torch import Tensor

from reid.data.labels import encode_labels
from reid.evaluation.held_out import HeldOutSplit
from reid.neighbours.centring import sum_by_label

# The rank of `near` at each scale. The fine one detects clusters that merge strangers; the coarse one has less noise.
NEAR_RANK_BY_SCALE = {"fine": 15, "coarse": 100}
FAR_RANK_FACTOR, MIN_GROUPS_PER_RANK = 5, 8  # a small gallery lowers both ranks in proportion
MIN_RELATIVE_MARGIN, MIN_SPREAD = -0.5, 1e-6
MAX_QUERIES_PER_GROUP = 32
CONFIDENCE = 0.95  # of each bound of an interval


class MarginChange(TypedDict):
    """The mean match margins of two models on the same held-out groups."""

    groups: int
    before: float
    after: float
    interval: list[float]  # of `after` minus `before`


def compute_match_margins(features: Tensor, cameras: np.ndarray, split: HeldOutSplit) -> np.ndarray:
    """Return the mean margins (G, scales) of the held-out groups of `split`, from all images' unit `features` (N, D).

    A held-out image is compared with each other group by its mean cosine. The margin is log(1 + (best - near) /
    (near - far)), where `best` is the highest in another of `cameras` (N,), and `near` and `far` are those at two
    ranks among all cameras. It is small if the nearest groups share only a camera, or resemble each other as much
    as the query.
    """
    feature_array, is_gallery = features.cpu().numpy(), ~split.is_held_out
    gallery_groups = encode_labels(split.groups[is_gallery].tolist())
    group_sizes = np.bincount(gallery_groups).astype(np.float32)
    gallery_means = sum_by_label(feature_array[is_gallery], gallery_groups) / group_sizes[:, None]
    gallery_cameras = cameras[is_gallery][np.unique(gallery_groups, return_index=True)[1]]
    near_ranks = np.minimum(list(NEAR_RANK_BY_SCALE.values()), len(gallery_means) // MIN_GROUPS_PER_RANK)

    margins = []
    for group in np.unique(split.groups[split.is_held_out]):
        rows = np.flatnonzero(split.groups == group)[:MAX_QUERIES_PER_GROUP]
        similarities = feature_array[rows] @ gallery_means.T
        is_other_camera = gallery_cameras != cameras[rows[0]]
        best = similarities[:, is_other_camera if is_other_camera.any() else slice(None)].max(axis=1, keepdims=True)
        descending_similarities = -np.sort(-similarities)
        near, far = descending_similarities[:, near_ranks], descending_similarities[:, FAR_RANK_FACTOR * near_ranks]
        relative_margins = (best - near) / (near - far).clip(min=MIN_SPREAD)
        margins.append(np.log1p(relative_margins.clip(min=MIN_RELATIVE_MARGIN)).mean(axis=0))
    return np.array(margins, dtype=np.float64)


def compare_margins_by_scale(before: np.ndarray, after: np.ndarray) -> dict[str, MarginChange]:
    """Return the change at each scale, from two results (G, scales) of `compute_match_margins`."""
    return dict(zip(NEAR_RANK_BY_SCALE, map(compare_margins, before.T, after.T), strict=True))


def compare_margins(before: np.ndarray, after: np.ndarray) -> MarginChange:
    """Return the change from the margins `before` (G,) to `after` (G,), with the interval of a paired t-test."""
    changes = after - before
    radius = stdtrit(len(changes) - 1, CONFIDENCE) * changes.std(ddof=1) / np.sqrt(len(changes))
    interval = [float(changes.mean() - radius), float(changes.mean() + radius)]
    return MarginChange(groups=len(changes), before=float(before.mean()), after=float(after.mean()), interval=interval)

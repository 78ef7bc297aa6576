"""Pseudo-labels for a target, from the clustering rule that fits its distribution."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from torch import Tensor

from reid.data.store import ImageStore
from reid.neighbours.clusters import OUTLIER, Clustering
from reid.neighbours.linkage import link_images

type Rule = Literal["auto", "dbscan", "linkage"]

MAX_TRACKS_PER_IMAGE = 0.8  # above this, the tracks group too few images to matter
MAX_DENSE_OUTLIER_FRACTION = 0.5
MIN_DENSE_CLUSTER_SIZE = 8  # the mean over the images
MIN_MULTI_CAMERA_FRACTION = 0.5  # of the clustered images


class PseudoLabels(NamedTuple):
    clusters: np.ndarray  # (N,), from 0, or OUTLIER
    uses_linkage: bool


@dataclass(frozen=True)
class PseudoLabeller:
    """Under the `rule` auto, DBSCAN's clusters are used if they show the distribution that it assumes.

    That is a dozen or more well-spread images of each person. With fewer, most images are outliers. In video, the
    neighbours of a frame are all in its track, so most clusters lie within one camera.
    """

    dbscan: Clustering
    rule: Rule = "auto"

    def __call__(
        self, features: Tensor, target: ImageStore, cameras: np.ndarray, previous_clusters: np.ndarray
    ) -> PseudoLabels:
        """Cluster the unit `features` (N, D) of `target`. `cameras` (N,) are its own, or zeros to ignore them.

        `previous_clusters` (N,) are the last round's, with outliers as singletons, or zeros before the first round.
        """
        # Training lowers DBSCAN's outlier fraction on sparse data too, but does not make linkage's clusters large.
        had_large_clusters = np.bincount(previous_clusters)[previous_clusters].mean() >= MIN_DENSE_CLUSTER_SIZE
        may_be_dense = had_large_clusters and not has_tracks(target.get_tracks())
        if self.rule == "dbscan" or (self.rule == "auto" and may_be_dense):
            labels = self.dbscan(features, cameras)
            is_clustered, is_multi_camera = labels != OUTLIER, get_multi_camera_mask(labels, cameras)
            crosses_cameras = is_multi_camera.sum() >= MIN_MULTI_CAMERA_FRACTION * is_clustered.sum()
            has_few_outliers = np.mean(~is_clustered) <= MAX_DENSE_OUTLIER_FRACTION
            if self.rule == "dbscan" or (has_few_outliers and (crosses_cameras or np.ptp(cameras) == 0)):
                # Training on a cluster within one camera would separate a person from their images in the others.
                return PseudoLabels(np.where(is_multi_camera, labels, OUTLIER) if crosses_cameras else labels, False)
        labels = link_images(features, cameras, target.get_tracks(), target.get_times())
        return PseudoLabels(np.where(np.bincount(labels)[labels] > 1, labels, OUTLIER), True)


def has_tracks(tracks: np.ndarray) -> bool:
    """Return whether the track indices `tracks` (N,) group a substantial part of the images."""
    return len(np.unique(tracks)) <= MAX_TRACKS_PER_IMAGE * len(tracks)


def get_multi_camera_mask(labels: np.ndarray, cameras: np.ndarray) -> np.ndarray:
    """Return a mask (N,) of the images whose cluster in `labels` (N,) has images from more than one of `cameras`."""
    cluster_camera_pairs = np.unique(np.column_stack([labels, cameras])[labels != OUTLIER], axis=0)
    clusters, camera_counts = np.unique_counts(cluster_camera_pairs[:, 0])
    return np.isin(labels, clusters[camera_counts > 1])

"""Clustering by average linkage on hubness-corrected similarities, for video, tracks and sparse data.

A node is a set of images from one camera: at first one image, or one segment of a track. After each pass, the images
that have a cluster and a camera in common become one node. Video therefore shrinks, pass by pass, to about one node
per person and camera, which is what sparse data has from the start.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from reid.data.labels import encode_labels
from reid.data.samplers import group_indices_by_label
from reid.neighbours.average_linkage import build_linkage_tree, cut_linkage_tree
from reid.neighbours.blocks import MAX_BLOCK_SIZE, partition_tracks
from reid.neighbours.centring import centre_with_shrinkage, sum_by_label
from reid.neighbours.transit_times import CameraPair, GapModel, compute_time_scores, fit_gap_models
from reid.runtime.device import to_device

MIN_SEGMENT_COSINE = 0.2  # below this mean, two parts of a track are taken for two people
HUBNESS_NEIGHBOUR_COUNT, MIN_NODES_PER_HUBNESS_NEIGHBOUR = 3, 6  # in each camera
HUBNESS_WEIGHT = 0.8  # below 1, so that the frames of a track, which fill each other's neighbourhoods, can merge
MIN_LINK_SCORE = 0.13
MAX_NODE_RATIO = 0.8  # a further pass runs if it has at most this fraction of the last one's nodes
BLOCK_NEIGHBOUR_COUNT, ROWS_PER_BATCH = 20, 1024


def link_images(features: Tensor, cameras: np.ndarray, tracks: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return a cluster label from 0 for each row of `features` (N, D). A cluster may have one image.

    `tracks` (N,) are indices that no two `cameras` (N,) have in common. `times` (N,) are seconds, or NaN if unknown.
    """
    centred_features = centre_with_shrinkage(features.cpu().numpy(), cameras)
    image_nodes = split_tracks(centred_features, tracks)
    while True:
        nodes = Nodes.from_images(centred_features, cameras, image_nodes, features.device)
        node_labels = nodes.cluster()
        merged_nodes = encode_labels(zip(node_labels.tolist(), nodes.cameras.tolist(), strict=True))
        if merged_nodes.max() + 1 > MAX_NODE_RATIO * len(merged_nodes):
            break
        image_nodes = merged_nodes[image_nodes]

    if not np.isnan(times).all():
        node_times = np.asarray(ndimage.median(times, image_nodes, np.arange(len(node_labels))))
        if gap_models := fit_gap_models(nodes.cameras, node_times, node_labels):
            node_labels = nodes.cluster(gap_models, node_times)
    return node_labels[image_nodes]


def split_tracks(features: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """Return a segment label from 0 for each unit row of `features` (N, D). Dissimilar parts of a track differ."""
    labels = np.empty(len(tracks), dtype=np.int64)
    for track_rows in group_indices_by_label(tracks):
        for rows in np.split(track_rows, range(MAX_BLOCK_SIZE, len(track_rows), MAX_BLOCK_SIZE)):
            labels[rows] = _cut_average_linkage(features[rows] @ features[rows].T, MIN_SEGMENT_COSINE, rows)
    return encode_labels(labels.tolist())


@dataclass(frozen=True, eq=False)
class Nodes:
    """The score of two nodes is their cosine minus the mean of each one's hubness in the other's camera.

    This is CSLS (Conneau et al. 2018) for each pair of cameras: a match must stand out from the next best candidates
    of its camera. That holds whatever the scale of the similarities between those two cameras.
    """

    features: np.ndarray  # (M, D), unit rows
    cameras: np.ndarray  # (M,)
    hubness: np.ndarray  # (M, cameras): the weighted mean cosine with the nearest other nodes of each camera
    blocks: list[np.ndarray]  # the rows that are clustered together

    @classmethod
    def from_images(cls, features: np.ndarray, cameras: np.ndarray, labels: np.ndarray, device: torch.device) -> Self:
        """Return a node for each of `labels` (N,), from the `features` (N, D) and `cameras` (N,) of its images."""
        node_features = F.normalize(torch.from_numpy(sum_by_label(features, labels)))
        node_cameras = cameras[np.unique(labels, return_index=True)[1]]
        hubness, neighbours, cosines = _search_neighbours(to_device(node_features, device), node_cameras)
        return cls(node_features.numpy(), node_cameras, hubness, partition_tracks(neighbours, cosines))

    def compute_scores(self, rows: np.ndarray) -> np.ndarray:
        """Return the scores (R, R) of all pairs of `rows`."""
        hubness = self.hubness[rows][:, self.cameras[rows]]
        return self.features[rows] @ self.features[rows].T - (hubness + hubness.T) / 2

    def cluster(
        self, gap_models: dict[CameraPair, GapModel] | None = None, times: np.ndarray | None = None
    ) -> np.ndarray:
        """Return a label from 0 for each node. With `gap_models`, the nodes' `times` (M,) add to the scores."""
        labels = np.empty(len(self.features), dtype=np.int64)
        for rows in self.blocks:
            scores = self.compute_scores(rows)
            if gap_models and times is not None:
                scores += compute_time_scores(gap_models, self.cameras[rows], times[rows])
            labels[rows] = _cut_average_linkage(scores, MIN_LINK_SCORE, rows)
        return encode_labels(labels.tolist())


def _search_neighbours(features: Tensor, cameras: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the hubness (M, cameras) of `features` (M, D), and each row's nearest others (M, K) with their cosines."""
    hubness = features.new_zeros(len(features), int(cameras.max()) + 1)
    neighbour_count = min(BLOCK_NEIGHBOUR_COUNT, len(features))
    cosines = features.new_empty(len(features), neighbour_count)
    neighbours = torch.empty_like(cosines, dtype=torch.int64)
    columns_by_camera = {cameras[rows[0]]: to_device(rows, features.device) for rows in group_indices_by_label(cameras)}
    for start in range(0, len(features), ROWS_PER_BATCH):
        batch = slice(start, start + ROWS_PER_BATCH)
        similarities = features[batch] @ features.T
        similarities.diagonal(start).fill_(0)  # a node is not its own neighbour
        cosines[batch], neighbours[batch] = similarities.topk(neighbour_count)
        for camera, columns in columns_by_camera.items():
            # In a camera with few nodes, the mean of several would be near 0, and any best candidate would stand out.
            count = max(1, min(HUBNESS_NEIGHBOUR_COUNT, len(columns) // MIN_NODES_PER_HUBNESS_NEIGHBOUR))
            hubness[batch, camera] = HUBNESS_WEIGHT * similarities[:, columns].topk(count).values.mean(1)
    return hubness.cpu().numpy(), neighbours.cpu().numpy(), cosines.cpu().numpy()


def _cut_average_linkage(scores: np.ndarray, min_score: float, names: np.ndarray) -> np.ndarray:
    """Merge clusters while their mean in `scores` (R, R) reaches `min_score`. Label each from its `names` (R,)."""
    if len(scores) == 1:
        return names
    labels = cut_linkage_tree(build_linkage_tree(scores), min_score)
    first_rows = np.unique(labels, return_index=True)[1]
    return names[first_rows][labels]

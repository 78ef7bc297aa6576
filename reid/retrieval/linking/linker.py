"""The steps from the features of tracks to their identities and confidences."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from reid.data.labels import encode_labels
from reid.neighbours.blocks import partition_tracks
from reid.neighbours.transit_times import CameraPair, GapModel, compute_time_scores, fit_gap_models
from reid.retrieval.linking.appearance import Appearance
from reid.retrieval.linking.dendrogram import SINGLETON_COSINE, Cut, Dendrogram
from reid.retrieval.linking.tracks import TrackTable
from reid.utils.progress import show_progress

THRESHOLDS = np.linspace(-0.6, 1.0, 81).round(2)
MAX_THRESHOLD_BLOCK_COUNT = 4
MIN_RELIABLE_TRACK_COUNT = 20
# Coefficients of the two logistic models of confidence. docs/video.md gives their origin and their accuracy.
NEAREST_MARGIN_SLOPE, THRESHOLD_MARGIN_SLOPE = 3.5, 9.0
SINGLETON_SLOPE, SINGLETON_INTERCEPT = 18.0, -1.5
CONFIDENCE_DECIMALS = 3


@dataclass(frozen=True, eq=False)
class Links:
    """The identity of each track."""

    identities: np.ndarray  # (T,), from 0 in order of first appearance
    confidences: np.ndarray  # (T,), from 0 to 1
    threshold: float
    uses_times: bool  # whether gaps were modelled for any camera pair

    def get_linked_mask(self) -> np.ndarray:
        """Return a mask (T,) of the tracks that share their identity with another."""
        return np.bincount(self.identities)[self.identities] > 1


def link_tracks(tracks: TrackTable, features: np.ndarray) -> Links:
    """Return the links between `tracks` with `features` (T, D).

    A first pass links by appearance. If the tracks have times, its links give the usual gaps between cameras, and a
    second pass adds their evidence to the scores.
    """
    if len(tracks) == 1:
        return Links(np.zeros(1, dtype=np.int64), np.ones(1), threshold=0.0, uses_times=False)
    appearance = Appearance.from_features(features, tracks.cameras)
    blocks = partition_tracks(appearance.neighbours, appearance.neighbour_scores)
    links = _cluster_blocks(tracks, appearance, blocks, {})
    if gap_models := fit_gap_models(tracks.cameras, tracks.times, links.identities):
        links = _cluster_blocks(tracks, appearance, blocks, gap_models)
    return links


def _cluster_blocks(
    tracks: TrackTable, appearance: Appearance, blocks: list[np.ndarray], gap_models: dict[CameraPair, GapModel]
) -> Links:
    """Cluster each of `blocks` at one threshold, which has the best silhouette on a sample of them."""

    def build_dendrogram(rows: np.ndarray) -> Dendrogram:
        time_scores = compute_time_scores(gap_models, tracks.cameras[rows], tracks.times[rows])
        scores = appearance.compute_scores(rows) + time_scores
        return Dendrogram(scores, tracks.get_overlap_mask(rows), appearance.hubness[rows])

    block_stride = math.ceil(len(blocks) / MAX_THRESHOLD_BLOCK_COUNT)
    silhouettes = sum(build_dendrogram(rows).compute_silhouettes(THRESHOLDS) for rows in blocks[::block_stride])
    best_thresholds = THRESHOLDS[silhouettes == np.max(silhouettes)]
    threshold = float(best_thresholds[len(best_thresholds) // 2])
    if best_thresholds[-1] == THRESHOLDS[-1]:
        # Nothing is linked. The middle of an unbounded range would make every track's confidence nearly 1.
        threshold = max(float(best_thresholds[0]), round(SINGLETON_COSINE - float(appearance.hubness.mean()), 2))

    labels, confidences = np.empty(len(tracks), dtype=np.int64), np.empty(len(tracks))
    for block_index in show_progress(range(len(blocks)), "Linking"):
        rows = blocks[block_index]
        cut = build_dendrogram(rows).cut(threshold)
        labels[rows] = block_index * len(tracks) + cut.labels
        confidences[rows] = compute_confidences(cut, threshold)
    return Links(encode_labels(labels.tolist()), confidences.round(CONFIDENCE_DECIMALS), threshold, bool(gap_models))


def compute_confidences(cut: Cut, threshold: float) -> np.ndarray:
    """Return, for each track of `cut`, the estimated probability that it belongs in its cluster or is indeed alone."""
    nearest_margins, threshold_margins = cut.intra_scores - cut.nearest_scores, cut.intra_scores - threshold
    linked_logits = NEAREST_MARGIN_SLOPE * nearest_margins + THRESHOLD_MARGIN_SLOPE * threshold_margins
    singleton_logits = SINGLETON_SLOPE * (threshold - cut.nearest_scores) + SINGLETON_INTERCEPT
    return expit(np.where(cut.is_linked, linked_logits, singleton_logits))

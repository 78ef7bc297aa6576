"""mAP, CMC and mINP (Ye et al. 2021), with confidence intervals and the mAP of each camera pair."""

from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict

import numpy as np

from reid.data.labels import encode_labels
from reid.evaluation.bootstrap import compute_confidence_interval, sample_identity_weights
from reid.evaluation.ranking import FeatureSet, Matches, Metric, centre_feature_sets, rank_matches
from reid.utils.errors import ReidError

AveragePrecision = Literal["standard", "trapezoid"]

MAX_CMC_RANK = 20
MAX_TABLE_CAMERA_COUNT = 40


class Scores(TypedDict):
    """Retrieval scores in percent, and the numbers of scored and skipped queries."""

    mAP: float
    rank1: float
    rank5: float
    rank10: float
    rank20: float
    mINP: float
    queries_scored: int
    queries_skipped: int
    cmc: list[float]
    intervals: dict[str, list[float]]
    cameras: dict[str, dict[str, float]]  # mAP by the query's camera and then the match's
    centred: NotRequired["Scores"]


@dataclass(frozen=True)
class Evaluator:
    """An evaluation protocol. The fields are the options of `reid evaluate`."""

    metric: Metric = "cosine"
    ap: AveragePrecision = "standard"
    rerank: bool = False
    centre_cameras: bool = False

    def __call__(self, query: FeatureSet, gallery: FeatureSet) -> Scores:
        """Return the scores of `query` against `gallery`."""
        if self.ap not in ("standard", "trapezoid"):
            raise ReidError(f"ap must be standard or trapezoid; got '{self.ap}'.")
        centred_sets = centre_feature_sets(query, gallery) if self.centre_cameras else None
        scores = self._compute_scores(query, gallery)
        if centred_sets:
            scores["centred"] = self._compute_scores(*centred_sets)
        return scores

    def _compute_scores(self, query: FeatureSet, gallery: FeatureSet) -> Scores:
        matches = rank_matches(query, gallery, self.metric, self.rerank)
        scored_queries, first_match_rows, match_counts = np.unique(
            matches.query_indices, return_index=True, return_counts=True
        )
        last_match_rows = first_match_rows + match_counts - 1
        first_match_ranks = 1 + matches.false_positive_counts[first_match_rows]
        last_match_ranks = match_counts + matches.false_positive_counts[last_match_rows]
        average_precisions = compute_average_precisions(matches, self.ap)
        cmc = [_compute_mean_percent(first_match_ranks <= rank) for rank in range(1, MAX_CMC_RANK + 1)]
        values_per_query = {"mAP": average_precisions, "rank1": first_match_ranks == 1}
        return Scores(
            mAP=_compute_mean_percent(average_precisions),
            rank1=cmc[0],
            rank5=cmc[4],
            rank10=cmc[9],
            rank20=cmc[19],
            mINP=_compute_mean_percent(match_counts / last_match_ranks),
            queries_scored=len(scored_queries),
            queries_skipped=len(query.ids) - len(scored_queries),
            cmc=cmc,
            intervals=_compute_intervals(values_per_query, query.ids[scored_queries]),
            cameras=self._compute_camera_table(matches, query.cameras, gallery.cameras),
        )

    def _compute_camera_table(
        self, matches: Matches, query_cameras: np.ndarray, gallery_cameras: np.ndarray
    ) -> dict[str, dict[str, float]]:
        """Return the mAP by query camera and then by match camera, or {} above MAX_TABLE_CAMERA_COUNT cameras.

        A cell counts only the `matches` in one camera, ranked against the negatives of the whole gallery.
        """
        cameras = np.concatenate([query_cameras, gallery_cameras]).astype(str)
        camera_names, camera_codes = np.unique(cameras, return_inverse=True)
        if len(camera_names) > MAX_TABLE_CAMERA_COUNT:
            return {}
        query_codes, gallery_codes = np.split(camera_codes, [len(query_cameras)])
        cell_indices = query_codes[matches.query_indices] * len(camera_names) + gallery_codes[matches.gallery_indices]
        table: dict[str, dict[str, float]] = {}
        for cell_index in np.unique(cell_indices):
            query_code, gallery_code = divmod(cell_index, len(camera_names))
            query_camera, gallery_camera = str(camera_names[query_code]), str(camera_names[gallery_code])
            if query_camera and gallery_camera:
                average_precisions = compute_average_precisions(matches[cell_indices == cell_index], self.ap)
                table.setdefault(query_camera, {})[gallery_camera] = _compute_mean_percent(average_precisions)
        return table


def compute_average_precisions(matches: Matches, ap: AveragePrecision = "standard") -> np.ndarray:
    """Return the average precision of each distinct query in `matches`, by the definition `ap`."""
    _, first_match_rows, match_counts = np.unique(matches.query_indices, return_index=True, return_counts=True)
    true_positive_counts = np.arange(1, len(matches.query_indices) + 1) - np.repeat(first_match_rows, match_counts)
    ranks = true_positive_counts + matches.false_positive_counts
    precisions = true_positive_counts / ranks
    if ap == "trapezoid":  # the original definition of Market-1501 (Zheng et al. 2015)
        previous_rank_precisions = np.where(ranks > 1, (true_positive_counts - 1) / np.maximum(ranks - 1, 1), 1)
        precisions = (precisions + previous_rank_precisions) / 2
    return np.add.reduceat(precisions, first_match_rows) / match_counts


def _compute_intervals(values_per_query: dict[str, np.ndarray], query_ids: np.ndarray) -> dict[str, list[float]]:
    """Return the 95% interval, in percent, of the mean of each array in `values_per_query`, resampling `query_ids`."""
    identity_codes = encode_labels(query_ids.tolist())
    identity_weights = sample_identity_weights(int(identity_codes.max()) + 1)
    resampled_query_counts = identity_weights @ np.bincount(identity_codes)
    intervals = {}
    for name, values in values_per_query.items():
        resampled_sums = identity_weights @ np.bincount(identity_codes, values)
        intervals[name] = compute_confidence_interval(100 * resampled_sums / resampled_query_counts)
    return intervals


def _compute_mean_percent(values: np.ndarray) -> float:
    return float(100 * values.mean())

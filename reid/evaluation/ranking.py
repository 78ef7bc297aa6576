"""The rank of each query's true matches in the gallery, computed without sorting or storing a full ranking."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from reid.data.exclusion import count_scorable_queries
from reid.utils.errors import ReidError

Metric = Literal["cosine", "euclidean"]

SIMILARITIES_PER_BLOCK = 2**25


@dataclass(frozen=True)
class FeatureSet:
    """Features (N, D) in float32, with identities and cameras (N,). A blank camera is unknown.

    A gallery image with both the identity and the exclusion key of a query is excluded from that query's ranking.
    """

    features: np.ndarray
    ids: np.ndarray
    cameras: np.ndarray
    exclusion_keys: np.ndarray | None = None

    def get_exclusion_keys(self) -> np.ndarray:
        """Return `exclusion_keys` (N,), which default to `cameras`."""
        return self.cameras if self.exclusion_keys is None else self.exclusion_keys


@dataclass(frozen=True)
class Matches:
    """One entry per pair of a query and a true match, sorted by query and then by rank."""

    query_indices: np.ndarray
    gallery_indices: np.ndarray
    false_positive_counts: np.ndarray  # the number of images of other identities that rank above the match

    def __getitem__(self, rows: np.ndarray) -> "Matches":
        return Matches(self.query_indices[rows], self.gallery_indices[rows], self.false_positive_counts[rows])


def rank_matches(query: FeatureSet, gallery: FeatureSet, metric: Metric = "cosine", rerank: bool = False) -> Matches:
    """Return the true matches in `gallery` of each image of `query`, ranked by `metric` or by re-ranking."""
    if metric not in ("cosine", "euclidean"):
        raise ReidError(f"metric must be cosine or euclidean; got '{metric}'.")
    query_keys, gallery_keys = query.get_exclusion_keys(), gallery.get_exclusion_keys()
    count_scorable_queries(  # raises an error if there is none
        zip(query.ids.tolist(), query_keys.tolist(), strict=True),
        zip(gallery.ids.tolist(), gallery_keys.tolist(), strict=True),
    )
    if rerank:
        from reid.neighbours.reranking import iter_reranked_distances

        distance_rows = iter_reranked_distances(query.features, gallery.features, normalize=metric == "cosine")
        similarity_rows: Iterator[np.ndarray] = map(np.negative, distance_rows)
    else:
        similarity_rows = iter_similarity_rows(query.features, gallery.features, metric)

    # In the gallery sorted by identity, the images of each query's identity are one contiguous range.
    gallery_order = np.argsort(gallery.ids, kind="stable")
    range_starts = np.searchsorted(gallery.ids[gallery_order], query.ids, "left")
    range_ends = np.searchsorted(gallery.ids[gallery_order], query.ids, "right")
    columns_per_query = []
    for query_index, similarities in enumerate(similarity_rows):
        same_id_indices = gallery_order[range_starts[query_index] : range_ends[query_index]]
        match_indices = same_id_indices[gallery_keys[same_id_indices] != query_keys[query_index]]
        if len(match_indices):
            match_similarities = similarities[match_indices]
            similarities[same_id_indices] = -np.inf
            counts = _count_false_positives(similarities, match_indices, match_similarities)
            columns_per_query.append((np.full(len(match_indices), query_index), match_indices, counts))
    matches = Matches(*map(np.concatenate, zip(*columns_per_query, strict=True)))
    return matches[np.lexsort((matches.false_positive_counts, matches.query_indices))]


def _count_false_positives(
    negative_similarities: np.ndarray, match_indices: np.ndarray, match_similarities: np.ndarray
) -> np.ndarray:
    """Return the number of negatives that rank above each match. Ties are broken by gallery index.

    `negative_similarities` (G,) is -inf at every image of the query's identity.
    """
    # A negative below the least similar match changes no count, so it need not be sorted.
    hard_negatives = np.sort(negative_similarities[negative_similarities >= match_similarities.min()])
    tie_starts = hard_negatives.searchsorted(match_similarities, "left")
    tie_ends = hard_negatives.searchsorted(match_similarities, "right")
    counts = len(hard_negatives) - tie_ends
    for tied_match in (tie_ends > tie_starts).nonzero()[0]:
        preceding_negatives = negative_similarities[: match_indices[tied_match]]
        counts[tied_match] += np.count_nonzero(preceding_negatives == match_similarities[tied_match])
    return counts


def iter_similarity_rows(query: np.ndarray, gallery: np.ndarray, metric: Metric) -> Iterator[np.ndarray]:
    """Yield, for each row of `query` (Q, D), values (G,) that are highest for the nearest rows of `gallery` (G, D).

    The values omit the query's norm, which changes the order under neither `metric`. One buffer serves all blocks.
    """
    squared_norms = np.einsum("ij,ij->i", gallery, gallery)
    inverse_norms = 1 / np.sqrt(np.maximum(squared_norms, 1e-24))
    block_size = min(len(query), max(1, SIMILARITIES_PER_BLOCK // len(gallery)))
    buffer = np.empty((block_size, len(gallery)), dtype=np.float32)
    for start in range(0, len(query), block_size):
        query_block = query[start : start + block_size]
        for dot_products in np.matmul(query_block, gallery.T, out=buffer[: len(query_block)]):
            yield dot_products * inverse_norms if metric == "cosine" else 2 * dot_products - squared_norms


def centre_feature_sets(query: FeatureSet, gallery: FeatureSet) -> tuple[FeatureSet, FeatureSet]:
    """Return `query` and `gallery` with each camera's mean unit feature, taken over both sets, subtracted."""
    import torch

    from reid.neighbours.centring import centre_by_camera

    cameras = np.concatenate([query.cameras, gallery.cameras]).astype(str)
    if (cameras == "").any():
        raise ReidError("--centre-cameras requires a camera label on every test image. Add the labels, or omit it.")
    features = torch.from_numpy(np.concatenate([query.features, gallery.features]))
    centred_features = centre_by_camera(torch.nn.functional.normalize(features), cameras).numpy()
    query_features, gallery_features = np.split(centred_features, [len(query.ids)])
    return replace(query, features=query_features), replace(gallery, features=gallery_features)

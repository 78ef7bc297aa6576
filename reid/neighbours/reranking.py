"""k-reciprocal re-ranking (Zhong et al. 2017), on the sparse encoding that clustering also uses."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from reid.neighbours.jaccard import encode_reciprocal_neighbours, iter_jaccard_distances
from reid.neighbours.nearest import TILE_SIZE, compute_squared_distances, find_exact_knn

K1, K2 = 20, 6
EUCLIDEAN_WEIGHT = 0.3  # lambda in the paper
JACCARD_WEIGHT = 1 - EUCLIDEAN_WEIGHT
QUERIES_PER_BLOCK = 512


def iter_reranked_distances(query: np.ndarray, gallery: np.ndarray, normalize: bool) -> Iterator[np.ndarray]:
    """Yield the re-ranked distances (G,) from each row of `query` (Q, D) to `gallery` (G, D).

    With `normalize`, the features are first scaled to unit norm. As in the authors' code, each image's squared
    distances are divided by their maximum.
    """
    features, query_count = torch.from_numpy(np.concatenate([query, gallery])), len(query)
    if normalize:
        F.normalize(features, out=features)
    knn_indices, max_distances = find_exact_knn(features, K1)
    max_distances = max_distances.clip(min=1e-12)
    encoding = encode_reciprocal_neighbours(features, knn_indices, K1, K2, max_distances)
    jaccard_rows = _iter_sparse_rows(iter_jaccard_distances(encoding[:query_count], encoding[query_count:]))
    euclidean_rows = _iter_squared_distance_rows(features[:query_count], features[query_count:])
    for squared_distances, max_distance, (columns, jaccard_distances) in zip(
        euclidean_rows, max_distances[:query_count], jaccard_rows, strict=True
    ):
        # The Jaccard distance is 1 for a pair without a common neighbour. Only the other pairs are stored.
        distances = squared_distances * (EUCLIDEAN_WEIGHT / max_distance) + JACCARD_WEIGHT
        distances[columns] -= JACCARD_WEIGHT * (1 - jaccard_distances)
        yield distances


def _iter_sparse_rows(blocks: Iterable[sparse.csr_array]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the column indices and the stored values of each row of `blocks`."""
    for block in blocks:
        for start, end in pairwise(block.indptr):
            yield block.indices[start:end], block.data[start:end]


def _iter_squared_distance_rows(query: Tensor, gallery: Tensor) -> Iterator[np.ndarray]:
    """Yield the squared distances (G,) from each row of `query` (Q, D) to `gallery` (G, D)."""
    for query_block in query.split(QUERIES_PER_BLOCK):
        yield from torch.cat(
            [compute_squared_distances(query_block, gallery_block) for gallery_block in gallery.split(TILE_SIZE)], 1
        ).numpy()

"""The k-reciprocal Jaccard distance (Zhong et al. 2017) on sparse matrices. No dense N x N array is allocated."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from reid.neighbours.nearest import find_knn
from reid.runtime.device import to_device

ROWS_PER_BLOCK = 512
VALUES_PER_BLOCK = 2**19


def build_jaccard_graph(features: Tensor, k1: int, k2: int, radius: float) -> sparse.csr_array:
    """Return the Jaccard distances (N, N) of at most `radius` < 1 between the unit `features` (N, D).

    A distance of 0 is stored explicitly. `k1` and `k2` are the parameters of `encode_reciprocal_neighbours`.
    """
    knn_indices = find_knn(features, max(k1, k2))
    encoding = encode_reciprocal_neighbours(features, knn_indices, k1, k2, np.ones(len(features)))
    return sparse.vstack(list(iter_jaccard_distances(encoding, encoding, radius)), format="csr")


def iter_jaccard_distances(
    query_encoding: sparse.csr_array, gallery_encoding: sparse.csr_array, radius: float = 1
) -> Iterator[sparse.csr_array]:
    """Yield the Jaccard distances from `query_encoding` to `gallery_encoding`, in sparse blocks of rows.

    A pair is not stored if it has no common neighbour, or if its distance exceeds `radius`.
    """
    inverted_index = gallery_encoding.T.tocsr()
    for start in range(0, query_encoding.shape[0], ROWS_PER_BLOCK):
        block = _compute_intersections(query_encoding[start : start + ROWS_PER_BLOCK], inverted_index)
        # Each encoding sums to 1, so the union of two is 2 minus their intersection.
        distances = (1 - block.data / (2 - block.data)).clip(min=0)
        # Prune while the block still holds intersections: afterwards, a distance of 0 would be pruned too.
        block.data[distances > radius] = 0
        block.eliminate_zeros()
        block.data = distances[distances <= radius]
        yield block


def encode_reciprocal_neighbours(
    features: Tensor, knn_indices: np.ndarray, k1: int, k2: int, distance_scales: np.ndarray
) -> sparse.csr_array:
    """Return each image's weights (N, N) over its `k1`-reciprocal neighbours, averaged over its `k2` nearest images.

    Rows sum to 1. A weight is proportional to exp(-squared distance / scale), with the scale of the row taken from
    `distance_scales` (N,). `knn_indices` (N, K) lists the nearest other rows of `features` (N, D), nearest first.
    """
    rankings = np.column_stack([np.arange(len(features)), knn_indices])  # each image is its own nearest neighbour
    reciprocal_sets = _find_reciprocal_neighbours(rankings[:, : k1 + 1])
    half_k_sets = _find_reciprocal_neighbours(rankings[:, : round(k1 / 2) + 1])
    weights = _expand_reciprocal_sets(reciprocal_sets, half_k_sets).tocoo()
    squared_distances = _compute_pair_distances(features, weights.row, weights.col)
    weights.data = np.exp(-squared_distances / distance_scales[weights.row], dtype=np.float32)
    query_expansion = _normalize_rows(_build_adjacency_matrix(rankings[:, :k2]))
    return query_expansion @ _normalize_rows(weights.tocsr())


def _expand_reciprocal_sets(reciprocal_sets: sparse.csr_array, half_k_sets: sparse.csr_array) -> sparse.csr_array:
    """Return a matrix (N, N) whose stored entries are each image's expanded set of reciprocal neighbours.

    A row of `reciprocal_sets` gains a member's row of `half_k_sets` if it already contains over two thirds of that row.
    """
    overlaps = (reciprocal_sets @ half_k_sets.T).multiply(reciprocal_sets).tocsr()
    half_k_set_sizes = np.diff(half_k_sets.indptr)
    overlaps.data = (3 * overlaps.data > 2 * half_k_set_sizes[overlaps.indices]).astype(np.float32)
    overlaps.eliminate_zeros()
    return reciprocal_sets + overlaps @ half_k_sets


def _build_adjacency_matrix(rankings: np.ndarray) -> sparse.csr_array:
    """Return a matrix (N, N) with a 1 in each column that the same row of `rankings` (N, K) lists."""
    row_count, neighbour_count = rankings.shape
    ones, row_offsets = np.ones(rankings.size, dtype=np.float32), np.arange(row_count + 1) * neighbour_count
    return sparse.csr_array((ones, rankings.flatten(), row_offsets), shape=(row_count, row_count))


def _find_reciprocal_neighbours(rankings: np.ndarray) -> sparse.csr_array:
    """Return a matrix (N, N) with a 1 for each pair of images that list each other in `rankings` (N, K)."""
    adjacency = _build_adjacency_matrix(rankings)
    return adjacency.multiply(adjacency.T).tocsr()


def _normalize_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    """Return `matrix` with each row divided by its sum."""
    return sparse.diags_array(1 / matrix.sum(1)).tocsr() @ matrix


def _compute_pair_distances(features: Tensor, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the squared distance (P,) between `features[rows[i]]` and `features[columns[i]]` for each i."""
    pairs = to_device(np.stack([rows, columns]), features.device)
    distances = features.new_empty(len(rows))
    block_size = max(1, VALUES_PER_BLOCK // features.shape[1])
    # The results are written in place: many small tensors between large temporaries would fragment the heap.
    for (first_rows, second_rows), output in zip(pairs.split(block_size, 1), distances.split(block_size), strict=True):
        differences = features.index_select(0, first_rows).sub_(features.index_select(0, second_rows))
        torch.linalg.vector_norm(differences, dim=1, out=output)
    return distances.square_().cpu().numpy()


def _compute_intersections(encoding: sparse.csr_array, inverted_index: sparse.csr_array) -> sparse.csr_array:
    """Return the sum of the element-wise minimum of each row of `encoding` with each column of `inverted_index`.

    SciPy has no (min, +) matrix product. The minima are therefore taken for each stored weight of `encoding`, and an
    ordinary product with a 0/1 matrix sums those that belong to one row.
    """
    minima = inverted_index[encoding.indices]  # for each stored weight, all gallery weights of the same neighbour
    minima.data = np.minimum(minima.data, np.repeat(encoding.data, np.diff(minima.indptr)))
    weight_count = encoding.nnz
    row_membership = sparse.csr_array(
        (np.ones(weight_count, dtype=np.float32), np.arange(weight_count), encoding.indptr),
        shape=(encoding.shape[0], weight_count),
    )
    return row_membership @ minima

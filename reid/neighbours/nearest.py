"""k-nearest-neighbour search: exact and tiled, or approximate for a large set on a CPU."""

from itertools import combinations_with_replacement

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

TILE_SIZE = 2048
GPU_TILE_SIZE_FACTOR = 4
MAX_EXACT_COUNT = 100_000  # applies on a CPU only: on a GPU, exact search is faster than the approximate index


def find_knn(features: Tensor, count: int) -> np.ndarray:
    """Return the indices (N, count) of the nearest other rows of each unit row of `features` (N, D), nearest first."""
    if len(features) <= MAX_EXACT_COUNT or not features.is_cpu:
        indices, _ = find_exact_knn(features, count)
        return indices
    from reid.neighbours.index import find_approximate_knn

    return find_approximate_knn(features.numpy(), count)


def find_exact_knn(features: Tensor, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices (N, count) of each row's nearest other rows, and its largest squared distance (N,) to any.

    The rows of `features` (N, D) may have any norm.
    """
    count = min(count, len(features) - 1)
    tile_size = TILE_SIZE if features.is_cpu else TILE_SIZE * GPU_TILE_SIZE_FACTOR
    knn_distances = features.new_full((len(features), count), torch.inf)
    knn_indices = torch.zeros_like(knn_distances, dtype=torch.int64)
    max_distances = features.new_zeros(len(features))

    def merge_tile(rows: slice, columns: slice, tile: Tensor) -> None:
        """Update the running results of `rows` with `tile`, their squared distances to `columns`."""
        max_distances[rows].clamp_(min=tile.amax(1))
        if rows == columns:
            tile.fill_diagonal_(torch.inf)
        tile_distances, tile_indices = tile.topk(min(count, tile.shape[1]), largest=False)
        candidate_distances = torch.cat([knn_distances[rows], tile_distances], 1)
        candidate_indices = torch.cat([knn_indices[rows], tile_indices + columns.start], 1)
        knn_distances[rows], selected_candidates = candidate_distances.topk(count, largest=False)
        knn_indices[rows] = candidate_indices.gather(1, selected_candidates)

    tile_slices = [slice(start, start + tile_size) for start in range(0, len(features), tile_size)]
    # The distance matrix is symmetric, so each tile above the diagonal also serves, transposed, below it.
    for rows, columns in combinations_with_replacement(tile_slices, 2):
        tile = compute_squared_distances(features[rows], features[columns])
        merge_tile(rows, columns, tile)
        if rows != columns:
            merge_tile(columns, rows, tile.T.contiguous())
    return knn_indices.cpu().numpy(), max_distances.cpu().numpy()


def compute_squared_distances(first: Tensor, second: Tensor) -> Tensor:
    """Return the squared Euclidean distances (N, M) between the rows of `first` (N, D) and of `second` (M, D)."""
    dot_products = _compute_dot_products_by_convolution(first, second) if first.is_cpu else first @ second.T
    first_squared_norms = torch.linalg.vector_norm(first, dim=1).square()
    second_squared_norms = torch.linalg.vector_norm(second, dim=1).square()
    return dot_products.mul_(-2).add_(second_squared_norms).add_(first_squared_norms[:, None])


def _compute_dot_products_by_convolution(first: Tensor, second: Tensor) -> Tensor:
    """Return `first @ second.T` (N, M), computed as a 1 x 1 convolution.

    This is faster on a CPU: a convolution runs in oneDNN, which uses AVX-512 on processors where MKL does not.
    """
    channels_last_input = first[None, None].permute(0, 3, 1, 2)  # (1, D, 1, N)
    kernels = second[:, :, None, None]  # (M, D, 1, 1)
    return F.conv2d(channels_last_input, kernels)[0, :, 0].T

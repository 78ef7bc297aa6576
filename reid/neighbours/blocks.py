"""The division of many tracks into blocks that are small enough for a dense matrix of scores."""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from reid.data.labels import encode_labels
from reid.data.samplers import group_indices_by_label

MAX_BLOCK_SIZE = 2048
GROUP_SIZE_DIVISORS = (32, 4, 1)


def partition_tracks(neighbours: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
    """Return the sorted rows of each block, given each track's `neighbours` (T, K) and their `scores` (T, K).

    Neighbours are joined in order of score, under a size limit that rises with each pass. Under the final limit alone,
    chains of similar people would fill a block before the tracks of each person had joined.
    """
    track_count, neighbour_count = neighbours.shape
    if track_count <= MAX_BLOCK_SIZE:
        return [np.arange(track_count)]
    edge_order = np.argsort(-scores, axis=None, kind="stable")
    edges = np.stack([edge_order // neighbour_count, neighbours.ravel()[edge_order]], axis=1)
    groups, labels = DisjointSet(range(track_count)), np.arange(track_count)
    for divisor in GROUP_SIZE_DIVISORS:
        for first, second in _list_distinct_edges(labels[edges]):
            if groups.subset_size(first) + groups.subset_size(second) <= MAX_BLOCK_SIZE // divisor:
                groups.merge(first, second)
        labels = np.array([groups[row] for row in range(track_count)])

    blocks: list[np.ndarray] = []
    for rows in sorted(group_indices_by_label(encode_labels(labels.tolist())), key=len, reverse=True):
        if blocks and len(blocks[-1]) + len(rows) <= MAX_BLOCK_SIZE:
            rows = np.concatenate([blocks.pop(), rows])
        blocks.append(np.sort(rows))
    return blocks


def _list_distinct_edges(edges: np.ndarray) -> list[list[int]]:
    """Return the undirected `edges` (E, 2) in their order, without loops and repetitions."""
    is_loop: np.ndarray = edges[:, 0] == edges[:, 1]  # as one expression, these two lines take mypy minutes
    edges = np.sort(edges[~is_loop], axis=1)
    _, first_occurrences = np.unique(edges[:, 0] * (edges.max(initial=0) + 1) + edges[:, 1], return_index=True)
    return edges[np.sort(first_occurrences)].tolist()

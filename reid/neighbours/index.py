"""An inverted-file index (faiss) over unit features, whose probe count is tuned to a measured recall."""

import math
from typing import Any

import numpy as np

from reid.neighbours.faiss_loader import import_faiss
from reid.utils.progress import show_progress

MIN_RECALL = 0.97
TUNING_QUERY_COUNT = 400
INITIAL_PROBE_COUNT = 4
PROBE_COUNT_GROWTH_FACTOR = 1.2
TRAINING_POINTS_PER_LIST = 40
KMEANS_ITERATION_COUNT = 8
ROWS_PER_BLOCK = 8192
BITS_PER_SUBQUANTIZER = 4
MIN_SUBQUANTIZER_COUNT = 64
CANDIDATES_PER_RESULT = 16
MIN_RESULT_COUNT = 10


def build_index(features: np.ndarray) -> Any:
    """Return a trained faiss index that contains the unit `features` (N, D).

    A search scans product-quantised codes of at least one bit per dimension, and re-ranks the best candidates in half
    precision. The features are rotated before quantisation, since most of their variance lies in a few directions.
    """
    faiss = import_faiss()
    row_count, feature_dim = features.shape
    list_count = max(1, min(round(3 * math.sqrt(row_count)), row_count // TRAINING_POINTS_PER_LIST))
    subquantizer_count = max(MIN_SUBQUANTIZER_COUNT, math.ceil(feature_dim / BITS_PER_SUBQUANTIZER))
    rotated_dim = BITS_PER_SUBQUANTIZER * subquantizer_count
    factory_string = f"RR{rotated_dim},IVF{list_count},PQ{subquantizer_count}x{BITS_PER_SUBQUANTIZER}fs,Refine(SQfp16)"
    index = faiss.index_factory(feature_dim, factory_string, faiss.METRIC_INNER_PRODUCT)
    inverted_file = faiss.extract_index_ivf(index)
    inverted_file.cp.niter = KMEANS_ITERATION_COUNT
    training_rows = np.random.default_rng(0).permutation(row_count)[: list_count * TRAINING_POINTS_PER_LIST]
    index.train(features[training_rows])
    for start in show_progress(range(0, row_count, ROWS_PER_BLOCK), "Indexing"):
        index.add(features[start : start + ROWS_PER_BLOCK])
    return index


def tune_probe_count(index: Any, features: np.ndarray, count: int, probe_count: int = INITIAL_PROBE_COUNT) -> int:
    """Return the number of lists that `index` must probe to reach MIN_RECALL of the `count` nearest neighbours.

    The recall is measured on a sample of the indexed `features`, starting from `probe_count`.
    """
    faiss = import_faiss()
    count = min(count, len(features) - 1)
    query_rows = np.random.default_rng(0).permutation(len(features))[-TUNING_QUERY_COUNT:]
    queries = features[query_rows]
    _, exact_rows = faiss.knn(queries, features, count + 1, faiss.METRIC_INNER_PRODUCT)
    exact_rows = _drop_self_matches(exact_rows, query_rows)
    list_count = faiss.extract_index_ivf(index).nlist
    while probe_count < list_count:
        _, retrieved_rows = search_index(index, queries, count + 1, probe_count)
        if compute_recall(retrieved_rows, exact_rows) >= MIN_RECALL:
            break
        probe_count = math.ceil(PROBE_COUNT_GROWTH_FACTOR * probe_count)
    return probe_count


def find_approximate_knn(features: np.ndarray, count: int) -> np.ndarray:
    """Return the indices (N, count) of the approximately nearest other rows of each unit row of `features` (N, D)."""
    index = build_index(features)
    probe_count = tune_probe_count(index, features, count)
    knn_indices = np.empty((len(features), count), dtype=np.int64)
    row_blocks = np.array_split(np.arange(len(features)), 1 + len(features) // ROWS_PER_BLOCK)
    for query_rows in show_progress(row_blocks, "Neighbours"):
        _, retrieved_rows = search_index(index, features[query_rows], count + 1, probe_count)
        knn_indices[query_rows] = _drop_self_matches(retrieved_rows, query_rows)
    return knn_indices


def search_index(index: Any, queries: np.ndarray, count: int, probe_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the similarities and rows (Q, count) of the features in `index` that are nearest to `queries` (Q, D).

    A query whose `probe_count` lists contain fewer than `count` features is searched again in all lists.
    """
    faiss = import_faiss()

    def search_lists(query_subset: np.ndarray, list_count: int) -> tuple[np.ndarray, np.ndarray]:
        inverted_file_parameters = faiss.SearchParametersIVF(nprobe=list_count)
        parameters = faiss.IndexRefineSearchParameters(
            k_factor=CANDIDATES_PER_RESULT, base_index_params=inverted_file_parameters
        )
        similarities, rows = index.search(query_subset, max(count, MIN_RESULT_COUNT), params=parameters)
        return similarities[:, :count], rows[:, :count]

    similarities, rows = search_lists(queries, probe_count)
    is_incomplete = rows[:, -1] < 0  # faiss pads a result with -1
    if is_incomplete.any():
        total_list_count = faiss.extract_index_ivf(index).nlist
        similarities[is_incomplete], rows[is_incomplete] = search_lists(queries[is_incomplete], total_list_count)
    return similarities, rows


def compute_recall(retrieved_rows: np.ndarray, exact_rows: np.ndarray) -> float:
    """Return the fraction of `exact_rows` (Q, K) that occur in the same query's row of `retrieved_rows`."""
    return float((exact_rows[:, :, None] == retrieved_rows[:, None]).any(2).mean())


def _drop_self_matches(retrieved_rows: np.ndarray, query_rows: np.ndarray) -> np.ndarray:
    """Return `retrieved_rows` (Q, K + 1) without each query's entry in `query_rows` (Q,), as (Q, K).

    If duplicates of a query have displaced it from its result, the last entry is dropped instead.
    """
    self_match_last_order = np.argsort(retrieved_rows == query_rows[:, None], axis=1, kind="stable")
    return np.take_along_axis(retrieved_rows, self_match_last_order, 1)[:, :-1]

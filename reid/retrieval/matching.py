"""Retrieval of the most similar gallery entries for each query."""

import os
from collections.abc import Iterator
from numbers import Integral, Real
from typing import NotRequired, TypedDict, cast

import numpy as np

from reid.evaluation.embeddings import Embeddings, compute_row_norms
from reid.retrieval.gallery_index import GalleryIndex
from reid.utils.errors import ReidError, format_truncated_list

QUERIES_PER_BLOCK = 256
EXACT_CENTRING_CANDIDATE_COUNT = 1000
APPROXIMATE_CENTRING_EXTRA_COUNT = 10
MAX_THRESHOLD = 1.001  # `reid threshold` can return a value just above 1
MIN_SAME_FILE_SIMILARITY = 0.99

type Ranking = tuple[np.ndarray, dict[str, np.ndarray]]  # rows, best first, and their similarities by key of Match


class Match(TypedDict):
    """A gallery entry and its cosine similarity to the query. An unknown `id` or `camera` is blank."""

    path: str
    id: str
    camera: str
    similarity: float
    centred_similarity: NotRequired[float]


class QueryResult(TypedDict):
    """The matches of one query, best first. The list is empty if no entry reached the threshold."""

    query: str
    matches: list[Match]


def check_match_options(top: int, threshold: float | None) -> None:
    """Raise an error unless `top` is a positive integer and `threshold` is None or a cosine similarity."""
    if not isinstance(top, Integral) or top < 1:
        raise ReidError(f"--top must be an integer of at least 1; got {top!r}.")
    if threshold is not None and not (isinstance(threshold, Real) and -1 <= threshold <= MAX_THRESHOLD):
        raise ReidError(
            f"--threshold must be a cosine similarity from -1 to 1; got {threshold!r}. `reid threshold` computes one."
        )


def match_queries(
    gallery_index: GalleryIndex, queries: Embeddings, top: int, threshold: float | None, centre_cameras: bool
) -> list[QueryResult]:
    """Return, for each of `queries`, the `top` entries of `gallery_index` whose similarity reaches `threshold`.

    A file never matches itself. `centre_cameras` reorders the nearest candidates by their camera-centred similarity;
    `threshold` still applies to the uncentred similarity.
    """
    gallery_index.check_fingerprint(queries.model)
    if centre_cameras and (unknown_cameras := set(queries.crops.cameras) - set(gallery_index.camera_sums)):
        raise ReidError(
            "--centre-cameras requires the camera of each query to occur in the gallery. "
            f"It has none of: {format_truncated_list(sorted(name or '(no camera)' for name in unknown_cameras))}."
        )
    results = []
    for start in range(0, len(queries.crops), QUERIES_PER_BLOCK):
        block = queries[start : start + QUERIES_PER_BLOCK]
        rank_candidates = _rank_by_centred_similarity if centre_cameras else _rank_by_similarity
        for path, (rows, scores) in zip(block.crops.paths, rank_candidates(gallery_index, block, top), strict=True):
            is_accepted = scores["similarity"].astype(float) >= (-np.inf if threshold is None else threshold)
            ranks = np.flatnonzero(is_accepted)[:top]
            matches = _make_matches(gallery_index, rows[ranks], {key: values[ranks] for key, values in scores.items()})
            results.append(QueryResult(query=path, matches=matches))
    return results


def _rank_by_similarity(gallery_index: GalleryIndex, queries: Embeddings, top: int) -> Iterator[Ranking]:
    """Yield the `top` nearest entries of each of `queries`."""
    for rows, similarities in _search_other_files(gallery_index, queries, top):
        yield rows, {"similarity": similarities}


def _rank_by_centred_similarity(gallery_index: GalleryIndex, queries: Embeddings, top: int) -> Iterator[Ranking]:
    """Yield at least `top` candidates for each of `queries`, ordered by their camera-centred similarity.

    An approximate index is fast only for few results. It is searched with the centred query, whose nearest entries are
    already in nearly the final order.
    """
    centred_queries = _subtract_camera_means(gallery_index, queries.features, queries.crops.cameras.tolist())
    if gallery_index.is_exact:
        candidates = _search_other_files(gallery_index, queries, max(top, EXACT_CENTRING_CANDIDATE_COUNT))
    else:
        candidate_count = top + APPROXIMATE_CENTRING_EXTRA_COUNT
        candidates = _search_other_files(gallery_index, queries, candidate_count, centred_queries)
    for centred_query, (rows, similarities) in zip(centred_queries, candidates, strict=True):
        features, cameras = gallery_index.vectors.get_rows(rows), gallery_index.get_text_column("cameras", rows)
        centred_similarities = _subtract_camera_means(gallery_index, features, cameras) @ centred_query
        order = np.argsort(-centred_similarities, kind="stable")
        yield rows[order], {"similarity": similarities[order], "centred_similarity": centred_similarities[order]}


def _search_other_files(
    gallery_index: GalleryIndex, queries: Embeddings, count: int, search_vectors: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, for each of `queries`, the rows of its nearest entries and their similarities to it.

    If given, `search_vectors` replace the queries' features in selecting the rows. A query's own file and links to it
    are left out; while fewer than `count` rows remain, twice as many are searched.
    """
    vectors = queries.features if search_vectors is None else search_vectors
    # One additional candidate replaces the query itself, if the gallery contains it.
    all_similarities, all_rows = gallery_index.search(vectors, count + 1)
    for index, (path, similarities, rows) in enumerate(
        zip(queries.crops.paths, all_similarities, all_rows, strict=True)
    ):
        while True:
            if search_vectors is not None:
                similarities = gallery_index.vectors.get_rows(rows) @ queries.features[index]
            is_other_file = ~_get_query_file_mask(path, gallery_index.get_text_column("paths", rows), similarities)
            if is_other_file.sum() >= count or len(rows) == len(gallery_index):
                break
            (similarities,), (rows,) = gallery_index.search(vectors[index, None], 2 * len(rows))
        yield rows[is_other_file], similarities[is_other_file].clip(max=1)


def _get_query_file_mask(query_path: str, paths: list[str], similarities: np.ndarray) -> np.ndarray:
    """Return the mask of the `paths` that are `query_path` or links to it."""
    if not os.path.isabs(query_path):  # noqa: PTH117 (speed); the name of an in-memory query is not a path
        return np.zeros(len(paths), dtype=bool)
    is_query_file = np.array([path == query_path for path in paths], dtype=bool)
    # Only a near-identical feature can come from a link, so the other entries need no file system call.
    for index in np.flatnonzero(similarities > MIN_SAME_FILE_SIMILARITY):
        is_query_file[index] |= _is_same_file(paths[index], query_path)
    return is_query_file


def _is_same_file(first_path: str, second_path: str) -> bool:
    try:
        return os.path.samefile(first_path, second_path)  # noqa: PTH121
    except (OSError, ValueError):
        return False


def _make_matches(gallery_index: GalleryIndex, rows: np.ndarray, scores: dict[str, np.ndarray]) -> list[Match]:
    """Return the entries at `rows`, each with its value of every column in `scores`."""
    columns = {key: gallery_index.get_text_column(f"{key}s", rows) for key in ("path", "id", "camera")}
    columns |= {key: values.tolist() for key, values in scores.items()}
    return [cast(Match, dict(zip(columns, values, strict=True))) for values in zip(*columns.values(), strict=True)]


def _subtract_camera_means(gallery_index: GalleryIndex, features: np.ndarray, cameras: list[str]) -> np.ndarray:
    """Return `features` (N, D) minus the mean feature in `gallery_index` of each of `cameras`, renormalised."""
    if "" in cameras:
        raise ReidError("--centre-cameras requires a camera label on every gallery image. Add the labels, or omit it.")
    camera_names, camera_codes = np.unique(cameras, return_inverse=True)
    camera_sums = np.array([gallery_index.camera_sums[name] for name in camera_names]).reshape(
        -1, features.shape[1] + 1
    )
    feature_sums, image_counts = camera_sums[:, :-1], camera_sums[:, -1:]
    centred_features = features - (feature_sums / image_counts).astype(np.float32)[camera_codes]
    return centred_features / compute_row_norms(centred_features).clip(min=1e-6)[:, None]

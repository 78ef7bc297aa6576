import numpy as np
import pytest

from reid.evaluation import ranking
from reid.evaluation.ranking import FeatureSet
from reid.evaluation.scores import Evaluator


def compute_reference_scores(query, gallery, metric, ap):
    rows = []
    for feature, identity, camera in zip(query.features, query.ids, query.cameras, strict=True):
        if metric == "cosine":
            distances = [
                -feature @ gallery_feature / np.linalg.norm(gallery_feature) for gallery_feature in gallery.features
            ]
        else:
            distances = [((feature - gallery_feature) ** 2).sum() for gallery_feature in gallery.features]
        order = sorted(range(len(distances)), key=distances.__getitem__)
        match_flags = [
            gallery.ids[j] == identity for j in order if (gallery.ids[j], gallery.cameras[j]) != (identity, camera)
        ]
        if not any(match_flags):
            continue
        average_precision, previous_precision = 0, 1
        for rank, is_match in enumerate(match_flags, 1):
            precision = sum(match_flags[:rank]) / rank
            average_precision += (
                is_match * (precision if ap == "standard" else (precision + previous_precision) / 2) / sum(match_flags)
            )
            previous_precision = precision
        last_match_rank = len(match_flags) - match_flags[::-1].index(True)
        rows.append(
            [average_precision, *(any(match_flags[:k]) for k in (1, 5, 10, 20)), sum(match_flags) / last_match_rank]
        )
    return [*(100 * np.mean(rows, 0)), len(rows), len(query.ids) - len(rows)]


def make_random_set(rng, image_count, identity_count, has_ties):
    features = (
        rng.integers(1, 4, (image_count, 3))
        if has_ties
        else rng.normal(size=(image_count, 8)) * rng.uniform(0.5, 3, (image_count, 1))
    )
    return FeatureSet(
        features.astype(np.float32), rng.integers(identity_count, size=image_count), rng.integers(3, size=image_count)
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("ap", ["standard", "trapezoid"])
@pytest.mark.parametrize(("metric", "has_ties"), [("cosine", False), ("euclidean", False), ("euclidean", True)])
def test_evaluator_matches_full_sort(seed, ap, metric, has_ties, monkeypatch):
    monkeypatch.setattr(ranking, "SIMILARITIES_PER_BLOCK", 420)
    rng = np.random.default_rng(seed)
    query, gallery = make_random_set(rng, 25, 14, has_ties), make_random_set(rng, 60, 12, has_ties)
    assert list(Evaluator(metric, ap)(query, gallery).values())[:8] == pytest.approx(
        compute_reference_scores(query, gallery, metric, ap)
    )


@pytest.mark.parametrize("value", [0, 1])
@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_evaluator_breaks_ties_by_gallery_order(value, metric):
    query, gallery = (
        FeatureSet(np.full((50, 16), value, np.float32), np.arange(50), np.full(50, camera)) for camera in (0, 1)
    )
    scores = Evaluator(metric)(query, gallery)
    assert scores["rank1"] == pytest.approx(2) and scores["mAP"] == pytest.approx(100 * np.mean(1 / np.arange(1, 51)))


def test_evaluator_camera_table_counts_only_matches_in_one_camera(rng):
    query, gallery = make_random_set(rng, 25, 8, False), make_random_set(rng, 60, 8, False)
    expected = []
    for row in np.flatnonzero(query.cameras == 0):
        is_kept = (gallery.ids != query.ids[row]) | (gallery.cameras == 2)
        if (gallery.ids[is_kept] == query.ids[row]).any():
            single_query = FeatureSet(query.features[[row]], query.ids[[row]], query.cameras[[row]])
            kept_gallery = FeatureSet(gallery.features[is_kept], gallery.ids[is_kept], gallery.cameras[is_kept])
            expected.append(compute_reference_scores(single_query, kept_gallery, "cosine", "standard")[0])
    table = Evaluator()(query, gallery)["cameras"]
    assert table["0"]["2"] == pytest.approx(np.mean(expected)) and "0" not in table["0"]


def test_evaluator_intervals_are_unchanged_by_repeated_queries(rng):
    query, gallery = make_random_set(rng, 40, 20, False), make_random_set(rng, 90, 20, False)
    repeated_query = FeatureSet(*(np.repeat(column, 9, 0) for column in (query.features, query.ids, query.cameras)))
    scores = Evaluator()(query, gallery)
    assert scores["intervals"]["mAP"][0] < scores["mAP"] < scores["intervals"]["mAP"][1]
    assert Evaluator()(repeated_query, gallery)["intervals"]["mAP"] == pytest.approx(scores["intervals"]["mAP"])


def test_evaluator_centring_and_reranking_raise_map_under_camera_bias(rng):
    ids, cameras = np.arange(400) // 16, np.arange(400) % 4
    features = rng.normal(size=(25, 32))[ids] + rng.normal(size=(4, 32))[cameras] + rng.normal(size=(400, 32))
    query, gallery = (
        FeatureSet(features[rows].astype(np.float32), ids[rows], cameras[rows])
        for rows in (np.arange(400) % 5 == 0, np.arange(400) % 5 > 0)
    )
    scores = Evaluator(centre_cameras=True)(query, gallery)
    assert scores["centred"]["mAP"] > scores["mAP"] + 20 and scores["mAP"] == Evaluator()(query, gallery)["mAP"]
    assert Evaluator(rerank=True, centre_cameras=True)(query, gallery)["centred"]["mAP"] > scores["centred"]["mAP"]

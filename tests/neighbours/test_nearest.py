import numpy as np

from reid.neighbours import nearest
from reid.neighbours.index import compute_recall


def test_find_knn_matches_full_sort_across_tiles(make_features, monkeypatch):
    monkeypatch.setattr(nearest, "TILE_SIZE", 7)
    features, _ = make_features(6, 5, noise=1.0)
    expected = (features @ features.T).argsort(1, descending=True)[:, 1:5]
    np.testing.assert_array_equal(nearest.find_knn(features, 4), expected)


def test_find_knn_keeps_recall_above_max_exact_count(make_features, monkeypatch):
    features = make_features(200, 15, noise=0.8)[0]
    features[:30] = features[0]
    exact_indices = nearest.find_knn(features, 20)
    monkeypatch.setattr(nearest, "MAX_EXACT_COUNT", 1000)
    approximate_indices = nearest.find_knn(features, 20)
    assert 0.94 < compute_recall(approximate_indices, exact_indices) < 1
    assert approximate_indices.min() >= 0
    assert not (approximate_indices == np.arange(3000)[:, None]).any()

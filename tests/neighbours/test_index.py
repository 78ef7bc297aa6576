import numpy as np
import pytest

from reid.neighbours.index import build_index, compute_recall, search_index, tune_probe_count


@pytest.mark.parametrize("feature_dim", [7, *(pytest.param(size, marks=pytest.mark.slow) for size in (130, 512))])
def test_search_index_keeps_recall_for_anisotropic_features(rng, feature_dim):
    features = (rng.normal(size=(4100, feature_dim)) / (1 + np.arange(feature_dim)) ** 1.5).astype(np.float32)
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    gallery, queries = features[:4000], features[4000:]
    index, exact_similarities = build_index(gallery), queries @ gallery.T
    for count in (1, 10):
        similarities, rows = search_index(index, queries, count, tune_probe_count(index, gallery, 10))
        assert compute_recall(rows, np.argsort(-exact_similarities)[:, :count]) > 0.93
        np.testing.assert_allclose(similarities, np.take_along_axis(exact_similarities, rows, 1), atol=2e-3)

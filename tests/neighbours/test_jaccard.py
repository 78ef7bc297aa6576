import numpy as np
import pytest

from reid.neighbours import jaccard


@pytest.mark.parametrize(("k1", "k2"), [(20, 6), (7, 1), (4, 3)])
def test_build_jaccard_graph_matches_dense_definition(make_features, compute_dense_jaccard, k1, k2, monkeypatch):
    monkeypatch.setattr(jaccard, "ROWS_PER_BLOCK", 16)
    features, _ = make_features(10, 7, noise=1.0)
    expected = compute_dense_jaccard((2 - 2 * features @ features.T).numpy(), k1, k2)
    graph = jaccard.build_jaccard_graph(features, k1, k2, 0.81).tocoo()
    np.testing.assert_allclose(graph.data, expected[graph.row, graph.col], atol=1e-5)
    assert graph.nnz == np.count_nonzero(expected <= 0.81)

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from reid.neighbours import jaccard, nearest
from reid.neighbours.reranking import iter_reranked_distances


@pytest.mark.parametrize("normalize", [True, False])
def test_iter_reranked_distances_matches_dense_definition(make_features, compute_dense_jaccard, normalize, monkeypatch):
    monkeypatch.setattr(jaccard, "ROWS_PER_BLOCK", 7)
    monkeypatch.setattr(nearest, "TILE_SIZE", 40)
    raw_features = make_features(15, 6, noise=1.0)[0][torch.randperm(90)] * (0.5 + torch.rand(90, 1))
    features = F.normalize(raw_features) if normalize else raw_features
    squared_distances = (features[:, None] - features).square().sum(2).numpy()
    squared_distances /= squared_distances.max(1, keepdims=True)
    expected = (0.7 * compute_dense_jaccard(squared_distances, 20, 6) + 0.3 * squared_distances)[:20, 20:]
    np.testing.assert_allclose(
        list(iter_reranked_distances(raw_features[:20].numpy(), raw_features[20:].numpy(), normalize)),
        expected,
        atol=1e-5,
    )

import sys

import numpy as np

from reid import pipeline
from reid.retrieval import vectors


def test_exact_vectors_search_matches_full_sort_across_blocks(rng, monkeypatch):
    monkeypatch.setattr(vectors, "ROWS_PER_BLOCK", 7)
    features, queries = rng.standard_normal((30, 5), dtype=np.float32), rng.standard_normal((4, 5), dtype=np.float32)
    for count in (1, 7, 12, 30):
        rows = vectors.ExactVectors(features).search(queries, count)[1]
        np.testing.assert_array_equal(rows, np.argsort(-queries @ features.T)[:, :count])


def test_exact_index_does_not_import_faiss(model_path, target, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    pipeline.index(model_path, target, out=tmp_path / "index")
    assert len(pipeline.match(model_path, target, tmp_path / "index")) == 16

import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest

from reid import ReidError
from reid.neighbours.index import compute_recall
from reid.retrieval import index_directory, vectors
from reid.retrieval.gallery_index import GalleryIndex
from reid.retrieval.index_directory import load_index, save_index
from reid.retrieval.synchronization import synchronize_index

LOAD_MEMORY_SCRIPT = """
import sys, pathlib, psutil
from reid.retrieval.index_directory import load_index
initial_rss = psutil.Process().memory_info().rss
gallery = load_index(pathlib.Path(sys.argv[1]), mapped=sys.argv[2] == "mapped")
print(psutil.Process().memory_info().rss - initial_rss)
"""


def add_embeddings(gallery_index, embeddings):
    return synchronize_index(gallery_index, embeddings.crops, "", lambda rows: embeddings.features[rows])


def test_growing_index_becomes_approximate_and_keeps_recall_at_any_count(make_embeddings, rng, monkeypatch, tmp_path):
    monkeypatch.setattr(vectors, "MAX_EXACT_COUNT", 1500)
    centres = rng.normal(size=(300, 16))[rng.integers(300, size=5200)]
    features, directory = make_embeddings(centres + 0.5 * rng.normal(size=(5200, 16))).features, tmp_path / "Zoë 索引"
    save_index(GalleryIndex.create_empty("m", 16), directory)
    for start in range(0, 5000, 1000):
        gallery_index = load_index(directory, mapped=False)
        add_embeddings(gallery_index, make_embeddings(features[start : start + 1000], start))
        save_index(gallery_index, directory)
        gallery_index, expected = load_index(directory), np.argsort(-features[5000:] @ features[: start + 1000].T)
        assert gallery_index.is_exact == (start == 0) and gallery_index.get_crops().paths[start] == str(start)
        assert compute_recall(gallery_index.search(features[5000:], 10)[1], expected[:, :10]) > 0.94
    for count in (50, 101, 1001):
        assert compute_recall(gallery_index.search(features[5000:5040], count)[1], expected[:40, :count]) > 0.95
    np.testing.assert_allclose(gallery_index.vectors.get_rows(np.array([7, 4999])), features[[7, 4999]], atol=1e-3)


def test_load_gallery_maps_features_without_reading_them(make_embeddings, rng, tmp_path):
    embeddings = make_embeddings(rng.standard_normal((40_000, 512), dtype=np.float32))
    save_index(GalleryIndex.from_embeddings(embeddings), tmp_path)
    mapped_bytes, loaded_bytes = (
        int(subprocess.check_output([sys.executable, "-c", LOAD_MEMORY_SCRIPT, tmp_path, mode]))
        for mode in ("mapped", "read")
    )
    assert mapped_bytes < 2**24 < embeddings.features.nbytes <= loaded_bytes
    assert load_index(tmp_path).search(embeddings.features[[5, 39_999]], 1)[1].tolist() == [[5], [39_999]]


def test_save_gallery_keeps_previous_generation_if_interrupted(make_embeddings, rng, monkeypatch, tmp_path):
    save_index(gallery_index := GalleryIndex.from_embeddings(make_embeddings(rng.normal(size=(5, 4)))), tmp_path)
    add_embeddings(gallery_index, make_embeddings(rng.normal(size=(5, 4)), 5))
    monkeypatch.setattr(index_directory, "write_json", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        save_index(gallery_index, tmp_path)
    assert load_index(tmp_path).vectors.shape == (5, 4)


def test_load_gallery_retries_if_writer_replaces_files(make_embeddings, rng, monkeypatch, tmp_path):
    save_index(gallery_index := GalleryIndex.from_embeddings(make_embeddings(rng.normal(size=(5, 4)))), tmp_path)

    def read_after_update(*arguments, **options):
        if len(gallery_index) == 5:
            add_embeddings(gallery_index, make_embeddings(rng.normal(size=(5, 4)), 5))
            save_index(gallery_index, tmp_path)
        return vectors.read_vectors(*arguments, **options)

    monkeypatch.setattr(index_directory, "read_vectors", read_after_update)
    assert len(load_index(tmp_path)) == 10
    (tmp_path / "items-2.npy").unlink()
    with pytest.raises(ReidError, match="missing or damaged"):
        load_index(tmp_path)

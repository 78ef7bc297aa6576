import shutil
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image

from reid import Model, ReidError, pipeline
from reid.retrieval import index_directory, vectors
from reid.retrieval.gallery import Gallery
from reid.utils.errors import WriteError


@pytest.fixture
def images():
    return np.random.default_rng(100).integers(256, size=(4, 32, 16, 3), dtype=np.uint8)


@pytest.fixture
def data_directory(write_images):
    return write_images(*(f"data/{camera}/{name}.png" for camera in ("gate", "hall") for name in "abc")) / "data"


def get_entry_names(gallery):
    (result,) = gallery.match(np.zeros((8, 4, 3), np.uint8), top=1000)
    return sorted(match["path"] for match in result["matches"])


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_empty_gallery_matches_nothing_and_survives_save(model_path, images, tmp_path):
    gallery = Gallery(model_path)
    assert gallery.add([])["images"] == len(gallery) == 0
    assert gallery.match(images[0]) == [{"query": "crop 0", "matches": []}]
    gallery.save(tmp_path / "index")
    assert len(Gallery.load(tmp_path / "index", model_path)) == 0


@pytest.mark.parametrize("centre_cameras", [False, True])
def test_gallery_and_commands_give_equal_results(model_path, data_directory, centre_cameras, tmp_path):
    gallery = Gallery(model_path)
    expected_counts = pipeline.index(model_path, data_directory, out=tmp_path / "expected", layout="camera")
    assert gallery.add_data(data_directory, layout="camera") == expected_counts
    options = {"top": 3, "centre_cameras": centre_cameras, "query_layout": "camera"}
    expected_results = pipeline.match(model_path, data_directory, tmp_path / "expected", **options)
    assert gallery.match(data_directory, **options) == expected_results
    assert gallery.remove(data_directory / "gate") == pipeline.remove(tmp_path / "expected", data_directory / "gate")
    gallery.save(tmp_path / "saved")
    saved_results = pipeline.match(model_path, data_directory, tmp_path / "saved")
    assert saved_results == pipeline.match(model_path, data_directory, tmp_path / "expected")


def test_gallery_loads_and_hashes_model_once(model_path, images, monkeypatch):
    gallery = Gallery(model_path)
    for function_name in ("resolve_model", "compute_fingerprint"):
        monkeypatch.setattr(f"reid.retrieval.engines.torch_engine.{function_name}", Mock(side_effect=AssertionError))
    gallery.add(images)
    assert len(gallery.match(images)) == 4


def test_add_accepts_mixed_image_types_and_labels(model_path, images, write_images):
    path = write_images("a.png") / "a.png"
    inputs = [path, Image.fromarray(images[0]), images[1], torch.from_numpy(images[2]).permute(2, 0, 1)]
    gallery = Gallery(Model(model_path))
    gallery.add(inputs, ids=torch.arange(4), cameras="gate", names=[None, "crop 1", None, None])
    results = gallery.match([Image.open(path), *inputs[1:]], threshold=0.9999)
    assert [[(match["path"], match["id"], match["camera"]) for match in result["matches"]] for result in results] == [
        [(str(path), "0", "gate")],
        [("crop 1", "1", "gate")],
        [("image 0", "2", "gate")],
        [("image 1", "3", "gate")],
    ]
    assert gallery.match(path, threshold=0.9999)[0]["matches"] == []
    assert "centred_similarity" in gallery.match(images[0], centre_cameras=True, cameras="gate")[0]["matches"][0]


def test_add_replaces_entry_with_same_name(model_path, images):
    gallery = Gallery(model_path)
    gallery.add(images[:2], names=["a", "b"], ids="ann")
    assert gallery.add(images[0], names="a", ids="ann")["updated"] == 0
    assert gallery.add(images[2], names="a", ids="bo")["updated"] == 1
    (match,) = gallery.match(images[2], threshold=0.9999)[0]["matches"]
    assert (match["path"], match["id"], len(gallery)) == ("a", "bo", 2)


def test_add_avoids_existing_default_names_after_remove_and_load(model_path, images, tmp_path):
    gallery = Gallery(model_path)
    gallery.add(images[:3])
    gallery.remove("image 0")
    gallery.save(tmp_path / "index")
    gallery = Gallery.load(tmp_path / "index", model_path)
    gallery.add(images[3])
    assert get_entry_names(gallery) == ["image 1", "image 2", "image 3"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ids": ["a"]}, "ids must have one value per image; got 1 for 2"),
        ({"tracks": [1, 2, 3]}, "tracks must have one value per image"),
        ({"ids": [1.5, np.nan]}, "ids must contain strings, integers or None"),
        ({"ids": {"a", "b"}}, "order of the images"),
        ({"names": "a"}, "distinct path or name"),
        ({"cameras": "Gate"}, "differ only in spelling"),
        ({"images": ["missing.png"]}, r"missing\.png"),
        ({"images": [None]}, "crop 0: None"),
    ],
)
def test_add_rejects_invalid_input_and_changes_nothing(model_path, images, options, message):
    gallery = Gallery(model_path)
    gallery.add(images[0], cameras="gate")
    with pytest.raises(ReidError, match=message):
        gallery.add(**{"images": images[1:3]} | options)
    assert get_entry_names(gallery) == ["image 0"]


def test_add_data_keeps_entries_from_add(model_path, images, data_directory, caplog):
    gallery = Gallery(model_path)
    gallery.add([*data_directory.rglob("*.png"), images[0]])
    assert gallery.add_data(data_directory, layout="camera")["removed"] == 0
    shutil.rmtree(data_directory / "gate")
    assert gallery.add_data(data_directory, layout="camera")["removed"] == 3
    assert "image 0" in get_entry_names(gallery) and "Kept" not in caplog.text


def test_remove_selects_by_identity_and_track(model_path, images):
    gallery = Gallery(model_path)
    gallery.add(images, ids=[7, 7, 8, 9], cameras="gate", tracks=[1, 2, 3, 4])
    with pytest.raises(ReidError, match="nothing was removed"):
        gallery.remove(id=[7, 10])
    assert gallery.remove(id=7, track="gate/3") == {"removed": 3, "images": 1}


@pytest.mark.parametrize("options", [{"top": 0}, {"top": 1.5}, {"threshold": 2}, {"threshold": "0.5"}])
def test_match_rejects_invalid_options(model_path, images, options):
    with pytest.raises(ReidError, match=f"{next(iter(options))} must be"):
        Gallery(model_path).match(images, **options)


def test_load_rejects_wrong_model_and_missing_index(model_path, make_model, tmp_path):
    Gallery(model_path).save(tmp_path / "index")
    with pytest.raises(ReidError, match="another model"):
        Gallery.load(tmp_path / "index", make_model(ibn="b"))
    with pytest.raises(ReidError, match="model must be"):
        Gallery.load(tmp_path / "index", None)
    with pytest.raises(ReidError, match="not an index"):
        Gallery.load(tmp_path, model_path)


def test_save_rejects_directory_that_it_did_not_load(model_path, data_directory, tmp_path):
    pipeline.index(model_path, data_directory, out=tmp_path / "index", layout="camera")
    expected_files = read_files(tmp_path / "index")
    with pytest.raises(ReidError, match="was not loaded from"):
        Gallery(model_path).save(tmp_path / "index")
    with pytest.raises(ReidError, match="not an index"):
        Gallery(model_path).save(data_directory)
    assert read_files(tmp_path / "index") == expected_files


@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_save_rejects_index_changed_since_load(model_path, data_directory, is_rebuilt, tmp_path):
    pipeline.index(model_path, data_directory / "gate", out=tmp_path / "index")
    gallery = Gallery.load(tmp_path / "index", model_path)
    if is_rebuilt:  # the new index has the same generation number and size
        shutil.rmtree(tmp_path / "index")
    pipeline.index(model_path, data_directory / "hall", out=tmp_path / "index")
    expected_files = read_files(tmp_path / "index")
    for _ in range(2):
        with pytest.raises(ReidError, match="has changed since"):
            gallery.save(tmp_path / "index")
    assert read_files(tmp_path / "index") == expected_files


def test_save_alternates_between_directories(model_path, images, tmp_path):
    gallery = Gallery(model_path)
    for image, name in zip(images, "aaba", strict=True):
        gallery.add(image)
        gallery.save(tmp_path / name)
    assert [len(Gallery.load(tmp_path / name, model_path)) for name in "ab"] == [4, 3]
    assert [path.name for path in sorted(tmp_path.glob("*/vectors-*"))] == ["vectors-3.npy", "vectors-1.npy"]


def test_save_can_be_repeated_after_write_error(model_path, images, tmp_path, monkeypatch):
    gallery = Gallery(model_path)
    gallery.save(tmp_path)
    gallery.add(images)
    with monkeypatch.context() as patch, pytest.raises(WriteError):
        patch.setattr(index_directory, "write_json", Mock(side_effect=WriteError("disk full")))
        gallery.save(tmp_path)
    assert len(Gallery.load(tmp_path, model_path)) == 0
    gallery.save(tmp_path)
    assert len(Gallery.load(tmp_path, model_path)) == 4


def test_add_extends_loaded_approximate_index(model_path, rng, images, tmp_path, monkeypatch):
    monkeypatch.setattr(vectors, "MAX_EXACT_COUNT", 100)
    gallery = Gallery(model_path)
    assert not gallery.add(rng.integers(256, size=(200, 32, 16, 3), dtype=np.uint8))["exact"]
    gallery.save(tmp_path)
    gallery = Gallery.load(tmp_path, model_path)
    gallery.add(images[0], names="new")
    assert gallery.match(images[0])[0]["matches"][0]["path"] == "new"

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest

from reid import Model, ReidError, pipeline
from reid.retrieval import vectors
from reid.retrieval.index_directory import load_index

LAYOUT = "id/camera/track"


@pytest.fixture
def dataset_directory(write_images):
    names = (
        f"site/{identity}/{camera}/{track}/a.png"
        for track, identity in enumerate(("ann", "bo", "cy"))
        for camera in ("gate", "hall")
    )
    return write_images(*names) / "site"


@pytest.fixture(params=["model", "features"])
def update_index(request, model_path, tmp_path):
    """A function that indexes data, checks each stored feature against its file, and returns the change counts."""

    def run_index(data, layout=LAYOUT):
        if request.param == "model":
            result = pipeline.index(model_path, data, out=tmp_path / "index", layout=layout)
        else:
            pipeline.embed(model_path, data, tmp_path / "features.npz", layout=layout)
            result = pipeline.index(features=tmp_path / "features.npz", out=tmp_path / "index")
        gallery_index = load_index(tmp_path / "index")
        paths = gallery_index.get_crops().paths
        rows = [row for row, path in enumerate(paths) if os.path.exists(path)]  # noqa: PTH110
        np.testing.assert_allclose(
            gallery_index.vectors.features[rows], Model(model_path).embed(paths[rows]), atol=1e-5
        )
        assert result["images"] == len(set(paths)) == len(paths)
        return result["added"], result["updated"], result["removed"]

    return run_index


def test_index_synchronizes_deleted_replaced_moved_and_relabelled_files(
    dataset_directory, update_index, write_images, tmp_path
):
    assert update_index(dataset_directory) == (6, 0, 0) and update_index(dataset_directory) == (0, 0, 0)
    shutil.rmtree(dataset_directory / "ann")
    assert update_index(dataset_directory) == (0, 0, 2)
    write_images("site/bo/gate/1/a.png", "site/bo/gate/1/b.png")
    assert update_index(dataset_directory) == (1, 1, 0)
    (dataset_directory / "cy").rename(dataset_directory / "di")
    assert update_index(dataset_directory) == (0, 2, 0)
    (dataset_directory / "bo/gate/1/b.png").unlink()
    dataset_directory = dataset_directory.rename(tmp_path / "renamed")
    assert update_index(dataset_directory) == (0, 4, 1)
    assert set(load_index(tmp_path / "index").get_crops().ids) == {"bo", "di"}
    assert update_index(dataset_directory, "camera/-/track") == (0, 4, 0)
    assert {name: sums[-1] for name, sums in load_index(tmp_path / "index").camera_sums.items()} == {"bo": 2, "di": 2}


def test_index_keeps_entries_of_other_data_with_missing_files(dataset_directory, update_index, write_images, tmp_path):
    update_index(dataset_directory)
    write_images("other/a.png", "other/b.png")
    shutil.copy(dataset_directory / "ann/gate/0/a.png", tmp_path / "other/copy.png")
    assert update_index(tmp_path / "other", None) == (3, 0, 0)
    shutil.rmtree(dataset_directory)
    assert update_index(tmp_path / "other", None) == (0, 0, 0)


def test_index_removes_row_deleted_from_manifest(update_index, write_images):
    manifest = write_images("a.png", "b.png") / "list.csv"
    for text, expected in (("path\na.png\nb.png", (2, 0, 0)), ("path,time\nb.png,5", (0, 1, 1))):
        manifest.write_text(text)
        assert update_index(manifest, None) == expected


def test_index_reuses_features_of_moved_files(dataset_directory, model_path, tmp_path, monkeypatch):
    pipeline.index(model_path, dataset_directory, out=tmp_path / "index", layout=LAYOUT)
    monkeypatch.setattr("reid.retrieval.engines.torch_engine.embed_images", Mock(side_effect=AssertionError))
    assert (
        pipeline.index(model_path, dataset_directory.rename(tmp_path / "new"), out=tmp_path / "index", layout=LAYOUT)[
            "updated"
        ]
        == 6
    )


def test_index_refuses_a_respelling_of_a_stored_label(dataset_directory, update_index, write_images):
    update_index(dataset_directory)
    with pytest.raises(ReidError, match=r"already holds.*Gate, gate"):
        update_index(write_images("other/Gate/a.png") / "other", "camera")


def test_index_normalises_features(dataset_directory, model_path, tmp_path):
    expected = pipeline.embed(model_path, dataset_directory, tmp_path / "unit.npz", layout=LAYOUT).features
    with np.load(tmp_path / "unit.npz") as arrays:
        np.savez(tmp_path / "scaled.npz", **{**arrays, "features": expected * np.arange(1, 7)[:, None]})
    pipeline.index(features=tmp_path / "scaled.npz", out=tmp_path / "index")
    np.testing.assert_allclose(load_index(tmp_path / "index").vectors.features, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "count"),
    [(["--id", "ann"], 2), (["--track", "gate/0"], 1), (["site/ann"], 2), (["site/ann/gate/0/a.png", "--id", "bo"], 3)],
)
def test_remove_erases_entries_and_their_features(
    dataset_directory, model_path, run_cli, arguments, count, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    pipeline.index(model_path, dataset_directory, out="index", layout=LAYOUT)
    feature = load_index(tmp_path / "index").vectors.features[0].tobytes()
    for stale_name in ("vectors-9.npy", ".interrupted.partial"):
        (tmp_path / "index" / stale_name).write_bytes(feature)
    status, output, errors = run_cli("remove", "--index", "index", *arguments)
    assert status == 0 and f"Removed {count} images" in output and "still exist" in errors
    stored_bytes = b"".join(path.read_bytes() for path in (tmp_path / "index").iterdir())
    assert feature not in stored_bytes and b"ann/gate" not in stored_bytes
    assert len(pipeline.match(model_path, np.zeros((8, 4, 3), np.uint8), "index", top=10)[0]["matches"]) == 6 - count


def test_remove_changes_nothing_if_one_selector_has_no_match(dataset_directory, model_path, tmp_path):
    pipeline.index(model_path, dataset_directory, out=(index := tmp_path / "index"), layout=LAYOUT)
    for options, message in (
        ({"id": ["bo", "Ann"]}, "Did you mean 'ann'"),
        ({"track": "0"}, "CAMERA/TRACK"),
        ({"id": ""}, "no identity"),
        ({"paths": dataset_directory / "an"}, "no file"),
        ({}, "Specify the entries"),
    ):
        with pytest.raises(ReidError, match=message):
            pipeline.remove(index, **options)
    assert pipeline.remove(index, dataset_directory) == {"removed": 6, "images": 0}
    assert pipeline.match(model_path, dataset_directory / "bo/gate/1/a.png", index)[0]["matches"] == []


def test_remove_rebuilds_an_approximate_index(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(vectors, "MAX_EXACT_COUNT", 500)
    features, rows, blank = rng.standard_normal((800, 16), dtype=np.float32), np.arange(800), np.full(800, "")
    labels = {"paths": rows.astype(str), "ids": (rows // 100).astype(str), "cameras": blank, "splits": blank}
    np.savez(tmp_path / "all.npz", format="reid-embeddings", version=2, model="m", features=features, **labels)
    assert not pipeline.index(features=tmp_path / "all.npz", out=tmp_path / "index")["exact"]
    assert pipeline.remove(tmp_path / "index", id="0") == {"removed": 100, "images": 700}
    gallery_index = load_index(tmp_path / "index")
    _, rows = gallery_index.search(features[[100, 799]], 1)
    assert not gallery_index.is_exact
    assert list(gallery_index.get_crops(rows[:, 0]).paths) == ["100", "799"]


def test_index_applies_all_concurrent_updates(model_path, write_images):
    root = write_images(*(f"{camera}/{index}.png" for camera in range(4) for index in range(3)))
    with ThreadPoolExecutor(4) as pool:
        results = list(
            pool.map(lambda camera: pipeline.index(model_path, root / str(camera), out=root / "index"), range(4))
        )
    assert sorted(result["images"] for result in results) == [3, 6, 9, 12]


def test_index_leaves_no_directory_after_error(model_path, tmp_path):
    np.savez(tmp_path / "all.npz", format="reid-embeddings", version=2)
    with pytest.raises(ReidError, match="lacks features"):
        pipeline.index(features=tmp_path / "all.npz", out=tmp_path / "new/index")
    assert not (tmp_path / "new").exists()


def test_index_appends_data_and_rejects_another_model(make_model, model_path, target, tmp_path):
    index, data = tmp_path / "index", target / "bounding_box_test"
    assert pipeline.index(model_path, data, out=index) == {
        "added": 16,
        "updated": 0,
        "removed": 0,
        "images": 16,
        "exact": True,
    }
    assert pipeline.index(model_path, data / ".." / data.name, out=index)["added"] == 0
    assert pipeline.index(model_path, target / "bounding_box_train", out=index)["images"] == 64
    assert len(list(index.glob("vectors-*"))) == 1
    for run_command in (
        lambda other_model: pipeline.index(other_model, data, out=index),
        lambda other_model: pipeline.match(other_model, data, index),
    ):
        with pytest.raises(ReidError, match="another model"):
            run_command(make_model(ibn="b"))
    with pytest.raises(ReidError, match="not an index"):
        pipeline.index(model_path, data, out=tmp_path)


def test_command_line_tunes_process_only_to_run_a_network(
    dataset_directory, model_path, run_cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("reid.cli.model_options.tune_process", tune_process := Mock())
    data_arguments = ["--model", model_path, "--data", dataset_directory, "--layout", LAYOUT]
    for arguments, expected_call_count in (
        (["embed", *data_arguments, "--out", "all.npz"], 1),
        (["index", "--features", "all.npz", "--out", "index"], 0),
        (["index", *data_arguments, "--out", "index"], 1),
        (["match", dataset_directory / "bo/gate/1/a.png", "--model", model_path, "--index", "index"], 1),
        (["remove", "--index", "index", "--id", "ann"], 0),
    ):
        tune_process.reset_mock()
        assert run_cli(*arguments)[0] == 0
        assert tune_process.call_count == expected_call_count

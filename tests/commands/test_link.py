import csv
import json
from pathlib import Path

import pytest
from linking_helpers import compute_pair_f1, simulate_crops

from reid import ReidError, pipeline
from reid.commands import link as link_module
from reid.data.manifest_writer import write_manifest
from reid.data.readers import read_dataset
from reid.evaluation.embeddings import Embeddings

HOSTILE_CAMERA = "=<script>\x1b[2J"


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tracked_crops(target):
    crops = read_dataset(target).crops.select_splits("train")
    return crops.with_columns(tracks=crops.ids)


def test_link_writes_table_and_report_from_features(run_cli, rng):
    crops, features = simulate_crops(rng)
    crops = crops.with_columns(cameras=[HOSTILE_CAMERA if camera == "0" else camera for camera in crops.cameras])
    crops.tracks[-3:] = ""
    Embeddings.from_raw_features(features, crops).save("features.npz")
    status, output, errors = run_cli("link", "--features", "features.npz", "--out", "links.csv")
    assert status == 0 and "117 tracks, 39 people" in output and "\x1b" not in output
    assert "3 images without a track left out" in errors

    with Path("links.csv").open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert list(rows[0]) == ["camera", "track", "id", "confidence"]
    assert {row["camera"] for row in rows} == {"1", "2", f"'{HOSTILE_CAMERA}"}
    assert compute_pair_f1([crops.ids[int(row["track"])] for row in rows], [row["id"] for row in rows]) == 1
    report = Path("links.html").read_text(encoding="utf-8")
    assert "About 39 people in 117 tracks" in report and "1 → 2" in report and "<script" not in report
    assert json.loads(run_cli("link", "--features", "features.npz", "--out", "links.csv", "--json")[1])["people"] == 39


def test_link_gives_same_rows_from_model_and_features_without_identities(tracked_crops, model_path, monkeypatch):
    write_manifest(tracked_crops, Path("labelled.csv"))
    write_manifest(tracked_crops.with_columns(ids=""), Path("unlabelled.csv"))
    pipeline.embed(model_path, "labelled.csv", "features.npz")
    expected_rows = pipeline.link(features="features.npz")["rows"]
    monkeypatch.setattr(link_module, "CROPS_PER_BATCH", 7)
    rows = pipeline.link(model_path, "unlabelled.csv")["rows"]
    assert len(rows) == 24 and rows == [pytest.approx(row, abs=0.002) for row in expected_rows]


@pytest.mark.parametrize("pictures", [True, False])
def test_link_report_shows_crops_only_with_pictures(tracked_crops, rng, pictures):
    features = rng.normal(size=(7, 64)).astype("float32")[tracked_crops.ids.astype(int)]
    Embeddings.from_raw_features(features, tracked_crops).save("features.npz")
    pipeline.link(features="features.npz", out="links.csv", pictures=pictures)
    assert Path("links.html").read_text(encoding="utf-8").count("<figure>") == (6 if pictures else 0)


@pytest.mark.parametrize(
    ("out", "message"),
    [("data.csv", "also an input"), ("other.csv", "other.csv exists"), ("page.csv", "page.html exists"), ("a", ".csv")],
)
def test_link_refuses_to_replace_other_files(tracked_crops, out, message):
    write_manifest(tracked_crops, Path("data.csv"))
    for name in ("other.csv", "page.html"):
        Path(name).write_text("user content")
    with pytest.raises(ReidError, match=message):
        pipeline.link("model.safetensors", "data.csv", out)
    assert sorted(path.name for path in Path().iterdir()) == ["data.csv", "other.csv", "page.html"]


def test_link_rejects_data_without_tracks(target):
    with pytest.raises(ReidError, match="no tracks to link"):
        pipeline.link("model.safetensors", target, "links.csv")
    assert not any(Path().iterdir())

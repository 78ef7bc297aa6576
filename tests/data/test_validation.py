import re
import shutil

import pytest
from PIL import Image

from reid import pipeline
from reid.data.manifest_writer import write_manifest
from reid.data.readers import read_dataset

COMMAND_TEMPLATES = [
    "evaluate --model {model} --data {data}",
    "threshold --model {model} --data {data} --rate 0.2",
    "embed --model {model} --data {data} --out {out}.npz",
    "index --model {model} --data {data} --out {out}",
    "match {data} --model {model} --gallery {data}",
    "split {data} --out {out}.csv",
    "adapt --model {model} --target {data} --out {out} --config {recipe}",
    "train --source {data} --out {out} --config {recipe}",
]


@pytest.mark.parametrize("command", COMMAND_TEMPLATES)
def test_command_rejects_label_errors_and_prints_warnings(command, model_path, target, recipe, run_cli, tmp_path):
    crops = read_dataset(target).crops
    cameras = crops.cameras.copy()
    cameras[-1] = f"0{cameras[-1]}"
    write_manifest(crops.with_columns(cameras=cameras), tmp_path / "error.csv")
    cameras[-1] = ""
    write_manifest(crops.with_columns(cameras=cameras), tmp_path / "warning.csv")
    placeholders = {"model": model_path, "recipe": recipe, "out": tmp_path / "out"}

    exit_status, _, stderr = run_cli(
        *(argument.format(data=tmp_path / "error.csv", **placeholders) for argument in command.split())
    )
    assert exit_status == 2
    assert "04, 4" in stderr
    assert len(list(tmp_path.iterdir())) == 2
    exit_status, _, stderr = run_cli(
        *(argument.format(data=tmp_path / "warning.csv", **placeholders) for argument in command.split())
    )
    assert exit_status == 0
    assert re.search(r"warning\.csv: 80 images \(48 train, 16 query, 16 gallery\); columns read", stderr)
    assert pipeline.inspect(tmp_path / "warning.csv")["problems"][0] in stderr


def test_adapt_ignores_label_errors_in_target_training_identities(target, recipe, tmp_path):
    crops = read_dataset(target).crops
    ids = crops.ids.copy()
    ids[:2] = "01", "nan"
    write_manifest(crops.with_columns(ids=ids), tmp_path / "list.csv")
    assert "adapted" in pipeline.adapt(tmp_path / "list.csv", tmp_path / "run", config=recipe)


def test_inspect_returns_histograms_and_reports_unscorable_data(write_images):
    rows = ["a.png,Ann,1", "b.png,ann,1", "c.png,ann,2", "c.png,bo,1,query", "d.png,bo,1,gallery"]
    root = write_images("a.png", "b.png", "c.png", "d.png")
    (root / "list.csv").write_text("\n".join(["path,id,camera,split", *rows]))
    summary = pipeline.inspect(root / "list.csv")
    assert summary["histograms"]["train"]["images_by_camera"] == {"1": 2, "2": 1}
    assert summary["histograms"]["train"]["identities_by_images"] == {"1": 1, "2-3": 1}
    for expected in ("Ann, ann", "two identities", "two cameras", "evaluate.camera_rule false"):
        assert expected in " ".join(summary["problems"])


def test_inspect_reports_damaged_files_overlapping_identities_and_rare_cameras(write_images):
    root = write_images("valid.jpg", "truncated.jpg")
    (root / "truncated.jpg").write_bytes((root / "truncated.jpg").read_bytes()[:-200])
    (root / "empty.jpg").touch()
    (root / "list.csv").write_text(
        "path,id,camera,split\nvalid.jpg,ann,gate\ntruncated.jpg,bo\nempty.jpg,ann,gate,query"
    )
    problems = " ".join(pipeline.inspect(root / "list.csv")["problems"])
    for expected in ("truncated.jpg", "empty.jpg", "both train and test", "no camera name", "count as unnamed: gate"):
        assert expected in problems
    assert "valid.jpg" not in problems


def test_inspect_reports_internal_corruption_only_with_decode(write_images):
    root = write_images("a.png")
    content = (root / "a.png").read_bytes()
    (root / "a.png").write_bytes(content[:60] + content[-12:])
    assert not pipeline.inspect(root)["problems"]
    assert "a.png" in pipeline.inspect(root, decode=True)["problems"][0]


def test_inspect_reports_duplicate_across_identities_and_uncropped_frames(write_images):
    root = write_images(*(f"{identity}/{index}.png" for identity in ("ann", "bo") for index in range(50)))
    shutil.copy(root / "ann/3.png", root / "bo/copy.png")
    Image.new("RGB", (1920, 1080)).save(root / "bo/frame.jpg")
    duplicate_problem, frame_problem = pipeline.inspect(root)["problems"]
    assert "two identities" in duplicate_problem
    assert "copy.png" in duplicate_problem
    assert "whole video frames" in frame_problem
    assert "frame.jpg" in frame_problem

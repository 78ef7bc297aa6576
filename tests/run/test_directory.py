import shutil
from unittest.mock import Mock

import pytest
import torch
from filelock import FileLock
from PIL import Image
from run_helpers import get_modification_times

from reid import ReidError, pipeline
from reid.config.loading import load_config
from reid.methods.camera_aware import CameraAware
from reid.run import builders


def test_run_leaves_finished_directory_unmodified_and_rejects_other_settings_or_data(
    finished_run, source, target, tiny_overrides
):
    directory, results = finished_run
    modification_times = get_modification_times(directory)
    assert pipeline.run(source, target, directory, config=directory / "config.yaml") == results
    with pytest.raises(ReidError, match=r"train\.steps was 4 and is now 5"):
        pipeline.run(source, target, directory, config="cpu", overrides=tiny_overrides | {"train.steps": 5})
    with pytest.raises(ReidError, match="source was 48 images"):
        pipeline.run(target, target, directory, config="cpu", overrides=tiny_overrides)
    with FileLock(directory / ".lock"), pytest.raises(ReidError, match="Another run"):
        pipeline.run(source, target, directory, config="cpu", overrides=tiny_overrides)
    assert get_modification_times(directory) == modification_times


def test_run_rejects_resume_after_image_content_changes(finished_run, source, target, tiny_overrides, tmp_path):
    changed_target = shutil.copytree(target, tmp_path / "changed")
    Image.new("RGB", (8, 16)).save(min((changed_target / "bounding_box_train").iterdir()))
    with pytest.raises(ReidError, match="target was 48 images"):
        pipeline.run(source, changed_target, finished_run.directory, config="cpu", overrides=tiny_overrides)


@pytest.mark.parametrize("name", ["config.yaml", "model.safetensors"])
def test_train_never_overwrites_unrelated_file(source, name, tmp_path, recipe):
    (tmp_path / name).write_text("seed: 3")
    with pytest.raises(ReidError, match="another --out"):
        pipeline.train(source, tmp_path, config=recipe)
    assert (tmp_path / name).read_text() == "seed: 3"


@pytest.mark.parametrize("output_name", ["site/gate", "new/run"])
@pytest.mark.parametrize("cause", ["corrupt image", "unrelated file", "missing weights", "too few images"])
def test_search_creates_no_file_when_rejected(write_images, recipe, output_name, cause):
    root = write_images("site/gate/a.png", "people/ann/a.png", "people/bo/a.png")
    overrides = {"model.weights": "missing.pth"} if cause == "missing weights" else {}
    if cause == "corrupt image":
        content = (root / "people/bo/a.png").read_bytes()
        (root / "people/bo/b.png").write_bytes(content[:60] + content[-12:])
    if cause == "unrelated file":
        (root / output_name).mkdir(parents=True, exist_ok=True)
        (root / output_name / "results.json").write_text("{}")
    initial_paths = set(root.rglob("*"))
    with pytest.raises(ReidError):
        pipeline.search(root / "people", out=root / output_name, config=recipe, overrides=overrides)
    assert set(root.rglob("*")) == initial_paths


def test_run_resumes_when_output_is_target_directory(source, target, tiny_overrides, tmp_path):
    directory = shutil.copytree(target / "bounding_box_train", tmp_path / "flat")
    first_results, second_results = (
        pipeline.run(source, directory, directory, config="cpu", overrides=tiny_overrides) for _ in range(2)
    )
    assert first_results == second_results and pipeline.inspect(directory)["train"]["images"] == 48


def test_adapt_resumes_with_smaller_batch_after_out_of_memory_error(source, target, recipe, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(builders, "build_adaptation", Mock(side_effect=torch.OutOfMemoryError))
        with pytest.raises(ReidError, match="ran out of memory"):  # in calibration, before any training
            pipeline.adapt(target, tmp_path / "refused", source=source, config=recipe)
    assert not (tmp_path / "refused").exists()
    with monkeypatch.context() as patch:
        patch.setattr(CameraAware, "begin_target_round", Mock(side_effect=torch.OutOfMemoryError))
        with pytest.raises(ReidError, match="ran out of memory"):
            pipeline.adapt(target, tmp_path, source=source, config=recipe)
    monkeypatch.setattr(builders, "build_supervised_training", Mock(side_effect=AssertionError))
    pipeline.adapt(target, tmp_path, source=source, config=recipe, overrides={"adapt.batch": 8})
    assert load_config(tmp_path / "config.yaml").adapt.batch == 8
    with pytest.raises(ReidError, match=r"adapt\.batch was 8"):
        pipeline.adapt(target, tmp_path, source=source, config=recipe)

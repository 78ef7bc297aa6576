import errno
import itertools
import json
import os
import shutil
from unittest.mock import Mock

import pytest
from process_helpers import start_process, wait_for_file
from run_helpers import SMALL_PAPER_OVERRIDES, assert_same_run

from reid import ReidError, pipeline
from reid.training import loop
from reid.training.checkpoint import save_checkpoint

BASE_RECIPES = ["cpu", pytest.param("paper", marks=pytest.mark.slow)]


def test_run_writes_expected_files_and_models_that_reproduce_its_scores(finished_run, target):
    directory, results = finished_run
    expected_names = {
        "config.yaml",
        "metrics.jsonl",
        "model.safetensors",
        "policy.json",
        "results.json",
        "source.safetensors",
        "search.json",
        "target-policy.json",
        "policy.png",
        "effects.png",
        "features.png",
        "held-out.json",
        "report.html",
        "model-card.md",
    }
    assert {path.name for path in directory.iterdir()} - {".lock", "tensorboard"} == expected_names
    assert json.loads((directory / "results.json").read_text()) == results
    assert pipeline.evaluate(directory / "model.safetensors", target) == results["adapted"]
    assert pipeline.evaluate(directory / "source.safetensors", target) == results["source_only"]


@pytest.mark.parametrize("base", BASE_RECIPES)
def test_run_is_independent_of_target_training_file_names(source, target, tiny_overrides, base, tmp_path, rng):
    renamed_target = shutil.copytree(target, tmp_path / "renamed")
    for index, path in enumerate(rng.permutation(list((renamed_target / "bounding_box_train").iterdir()))):
        identity, camera = rng.choice(["-1", "0000", f"{rng.integers(9999):04d}", "someone"]), path.name[6]
        path.rename(path.with_name(f"{identity}_c{camera}s1_{index:06d}_00.jpg"))
    for data in (target, renamed_target):
        pipeline.run(
            source, data, tmp_path / f"run-{data.name}", config=base, overrides=tiny_overrides | SMALL_PAPER_OVERRIDES
        )
    assert_same_run(tmp_path / "run-target", tmp_path / "run-renamed")


@pytest.mark.parametrize("base", BASE_RECIPES)
def test_run_resumes_exactly_after_every_checkpoint(source, target, tiny_overrides, base, tmp_path, monkeypatch):
    def run_pipeline(name):
        overrides = tiny_overrides | SMALL_PAPER_OVERRIDES | {"adapt.steps": 6, "checkpoint_seconds": 0}
        pipeline.run(source, target, tmp_path / name, config=base, overrides=overrides)

    def save_and_interrupt(*arguments):
        save_checkpoint(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(loop, "LOG_INTERVAL_STEPS", 2)
    run_pipeline("uninterrupted")
    monkeypatch.setattr(loop, "save_checkpoint", save_and_interrupt)
    for _ in range(7):  # after step 2 of the child model, 2 and 4 of training, and 2, 3, 4 and 6 of adaptation
        with pytest.raises(KeyboardInterrupt):
            run_pipeline("interrupted")
    run_pipeline("interrupted")
    assert_same_run(tmp_path / "uninterrupted", tmp_path / "interrupted")


@pytest.mark.slow
def test_run_resumes_exactly_after_full_disk(finished_run, source, target, tiny_overrides, tmp_path, monkeypatch):
    write_counter, failure_count = itertools.count(1), 0

    def fail_every_fifth_write(descriptor):
        if next(write_counter) % 5 == 0:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail_every_fifth_write)
    while not (tmp_path / "report.html").exists():
        try:
            pipeline.run(source, target, tmp_path, config="cpu", overrides=tiny_overrides)
        except ReidError as error:
            assert "No space left" in str(error)
            failure_count += 1
            assert failure_count < 20
    assert failure_count >= 3
    assert_same_run(tmp_path, finished_run.directory)


@pytest.mark.slow
@pytest.mark.parametrize("signal_method", ["kill", "terminate"])
def test_train_releases_lock_and_resumes_exactly_after_signal(source, make_recipe, signal_method, tmp_path):
    recipe = make_recipe("cpu", {"train.steps": 100, "checkpoint_seconds": 0})
    with start_process(["train", "--source", source, "--out", tmp_path / "killed", "--config", recipe]) as process:
        wait_for_file(tmp_path / "killed/checkpoint-train.pt", process)
        getattr(process, signal_method)()
        assert process.wait() != 0
    for name in ("killed", "uninterrupted"):
        pipeline.train(source, tmp_path / name, config=recipe)
    expected_model = (tmp_path / "uninterrupted/model.safetensors").read_bytes()
    assert (tmp_path / "killed/model.safetensors").read_bytes() == expected_model


def test_run_equals_search_then_train_then_adapt(finished_run, source, target, tmp_path, recipe):
    policy = pipeline.search(source, target, out=tmp_path / "search", config=recipe)
    train_results = pipeline.train(source, tmp_path / "train", policy=tmp_path / "search/policy.json", config=recipe)
    assert "source_test" in train_results
    model = tmp_path / "train/model.safetensors"
    assert pipeline.adapt(target, tmp_path / "adapt", model=model, policy=policy, config=recipe) == finished_run.results


@pytest.mark.parametrize("command", ["run", "train", "adapt"])
def test_command_never_retrains_finished_run_after_models_are_deleted(
    command, source, target, recipe, tmp_path, monkeypatch
):
    data = {"source": source} if command == "train" else {"source": source, "target": target}
    run_command = getattr(pipeline, command)
    results = run_command(**data, out=tmp_path, config=recipe, overrides={"report.pictures": False})
    for path in [*tmp_path.glob("*.safetensors"), tmp_path / "report.html"]:
        path.unlink()
    monkeypatch.setattr(loop, "train_step", Mock(side_effect=AssertionError))
    assert run_command(**data, out=tmp_path) == results
    assert (tmp_path / "report.html").exists() and not list(tmp_path.glob("*.safetensors"))


@pytest.mark.parametrize("image_count", [12, 17])
@pytest.mark.parametrize("base", ["cpu", "paper"])
def test_adapt_accepts_few_unlabelled_images_without_source(write_images, image_count, base, make_recipe):
    root = write_images(*(f"crops/{index}.png" for index in range(image_count)))
    results = pipeline.adapt(root / "crops", root / "run", config=make_recipe(base, SMALL_PAPER_OVERRIDES))
    assert list(results) == ["verdict"] and results["verdict"]["after"]["cross_camera"] is None
    assert (root / "run/source.safetensors").exists()


def test_train_scores_every_source_with_test_split(source, target, recipe, run_cli, tmp_path):
    one_split_results = pipeline.train([source / "bounding_box_train", target], tmp_path / "one", config=recipe)
    assert list(one_split_results) == ["source_test"] and one_split_results["source_test"]["queries_scored"] == 16
    _, stdout, _ = run_cli(
        "train", "--source", source, "--source", target, "--out", tmp_path / "two", "--config", recipe
    )
    two_split_results = json.loads((tmp_path / "two/results.json").read_text())
    assert two_split_results["source_test"]["queries_scored"] == 6
    assert two_split_results["source_test_2"] == one_split_results["source_test"]
    assert "test split of source 2" in stdout

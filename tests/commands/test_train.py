"""`reid train` from a model, with further test sets, and with the triplet loss."""

import json
import shutil

import pytest
import torch
from foreign_checkpoints import make_osnet_state

from reid import ReidError, load_network, pipeline
from reid.training.metrics import read_metrics

pytestmark = pytest.mark.slow


def test_train_scores_named_tests_that_affect_neither_search_nor_training(source, target, recipe, run_cli, tmp_path):
    other_test = shutil.copytree(target, tmp_path / "other/target")
    next((other_test / "query").iterdir()).unlink()
    options = ["--source", source, "--config", recipe, "--policy", "searched", "report.pictures", "false"]
    assert run_cli("train", *options, "--out", tmp_path / "plain")[0] == 0
    options += ["--out", tmp_path / "tested", "evaluate.interval_steps", 4, "--test", target]
    status, stdout, _ = run_cli("train", *options, "--test", other_test)
    assert status == 0 and "On the test set target " in stdout and "On the test set target (2) " in stdout
    for name in ("policy.json", "model.safetensors"):
        assert (tmp_path / "plain" / name).read_bytes() == (tmp_path / "tested" / name).read_bytes()
    model_path = tmp_path / "tested/model.safetensors"
    expected = {
        "target": pipeline.evaluate(model_path, target),
        "target (2)": pipeline.evaluate(model_path, other_test),
    }
    assert json.loads((tmp_path / "tested/results.json").read_text())["tests"] == expected
    rows = read_metrics(tmp_path / "tested/metrics.jsonl")
    assert [row["test"] for row in rows if "mAP" in row] == ["source", *expected]
    status, _, stderr = run_cli("train", *options)
    assert status == 2 and "tests was" in stderr


def test_train_refuses_test_set_that_holds_training_image(source, target, recipe, tmp_path):
    leaky_test = shutil.copytree(target, tmp_path / "leaky")
    shutil.copy(next((source / "bounding_box_train").iterdir()), next((leaky_test / "query").iterdir()))
    with pytest.raises(ReidError, match="also training images of a source"):
        pipeline.train(source, tmp_path / "run", tests=[leaky_test], config=recipe)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("is_imported", [False, True])
def test_train_continues_from_model_with_triplet_loss_and_adamw(is_imported, source, model_path, recipe, tmp_path):
    overrides = {"train.rate": 1e-5, "train.optimizer": "adamw", "loss.triplet_weight": 1, "loss.circle": "none"}
    if is_imported:
        torch.save(make_osnet_state(), model_path := tmp_path / "osnet.pth")
        overrides |= {"model.height": 64, "model.width": 32}
    pipeline.train(source, tmp_path / "run", model=model_path, config=recipe, overrides=overrides)
    before, after = (
        next(load_network(path).backbone.parameters()) for path in (model_path, tmp_path / "run/model.safetensors")
    )
    assert 0 < (after - before).abs().max() < 1e-4
    (row,) = read_metrics(tmp_path / "run/metrics.jsonl")
    assert row["triplet"] > 0 and "circle" not in row

"""Training with two ranks in real processes."""

import json

import numpy as np
import pytest
import torch
from process_helpers import run_two_ranks, start_two_ranks, wait_for_file

from reid import pipeline
from reid.data.readers import read_dataset
from reid.models.model_file import load_model
from reid.run.builders import build_network
from reid.run.preparation import open_job

COMPARISON_SETTINGS = {
    "train.norm_group": 8,
    "adapt.norm_group": 8,
    "adapt.source_batch": 16,
    # Adam would turn a rounding error in a gradient near zero into a full step.
    "train.optimizer": "sgd",
    "adapt.optimizer": "sgd",
    "train.rate": 5e-5,
    "adapt.rate": 5e-5,
    # In smaller images the last InstanceNorm has so few pixels that it amplifies rounding errors with each step.
    "model.height": 64,
    "model.width": 32,
}


def compute_distance(first_network, second_network, get_tensors):
    pairs = zip(get_tensors(first_network), get_tensors(second_network), strict=True)
    differences = [(first - second).detach().flatten() for first, second in pairs if first.is_floating_point()]
    return float(torch.cat(differences).norm())


@pytest.mark.slow
def test_run_with_two_ranks_matches_single_process(source, target, make_recipe, tmp_path):
    crops = read_dataset(target).crops
    last_query_index = np.flatnonzero(crops.query_mask)[-1]
    crops = crops[np.arange(len(crops)) != last_query_index]  # an odd count gives the ranks unequal shards
    rows = [
        f"{path},person {identity},door {camera},{split}"
        for path, identity, camera, split in zip(crops.paths, crops.ids, crops.cameras, crops.splits, strict=True)
    ]
    manifest, distributed_directory = tmp_path / "list.csv", tmp_path / "distributed"
    manifest.write_text("\n".join(["path,id,camera,split", *rows]))
    recipe = make_recipe("cpu", COMPARISON_SETTINGS)
    exit_codes, outputs = run_two_ranks(
        ["run", "--source", source, "--target", manifest, "--out", distributed_directory, "--config", recipe]
    )
    assert ["Verdict" in output for output in outputs] == [True, False]
    assert exit_codes == [0, 0]
    # A group's threads can abort the process during interpreter shutdown.
    assert all("group exists: False" in output and "pt_gloo" not in output for output in outputs)

    # Each stage starts from the same files, since a rounding error in the previous stage can change the clusters.
    source_model, policy = distributed_directory / "source.safetensors", distributed_directory / "policy.json"
    pipeline.train(source, tmp_path / "train", policy=policy, config=recipe)
    expected_results = pipeline.adapt(
        manifest, tmp_path / "adapt", source=source, model=source_model, policy=policy, config=recipe
    )
    with open_job("train", tmp_path / "new", recipe, None, stage_names=[], source=source) as job:
        untrained_network = build_network(job)
    trained_network, adapted_network = load_model(source_model), load_model(distributed_directory / "model.safetensors")
    for stage_name, initial_network, distributed_network in (
        ("train", untrained_network, trained_network),
        ("adapt", trained_network, adapted_network),
    ):
        expected_network = load_model(tmp_path / stage_name / "model.safetensors")
        for get_tensors in (torch.nn.Module.parameters, torch.nn.Module.buffers):
            update_norm = compute_distance(expected_network, initial_network, get_tensors)
            assert compute_distance(expected_network, distributed_network, get_tensors) < 0.01 * update_norm
    results = json.loads((distributed_directory / "results.json").read_text())
    assert results["adapted"]["queries_scored"] == 15
    assert results["adapted"]["mAP"] == pytest.approx(expected_results["adapted"]["mAP"], abs=0.1)


@pytest.mark.slow
def test_train_exits_with_error_when_other_rank_is_killed(source, make_recipe, tmp_path):
    recipe = make_recipe("cpu", {"train.steps": 10**5})
    with start_two_ranks(["train", "--source", source, "--out", tmp_path, "--config", recipe]) as (rank_0, rank_1):
        wait_for_file(tmp_path / "metrics.jsonl", rank_0)
        rank_1.kill()
        assert rank_0.wait(timeout=60) != 0

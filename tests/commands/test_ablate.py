import json

import numpy as np
import pytest

from reid.ablation import ablate
from reid.search.history import TrialHistory

ROW_NAMES = ["baseline", "+policy", "+IBN", "+circle", "+target", "+exemplar", "+camera", "+neighbourhood"]


@pytest.mark.slow
def test_ablate_reuses_stages_and_reproduces_run_in_last_row(finished_run, source, target, tiny_overrides, tmp_path):
    rows = ablate(source, target, tmp_path, seeds=2, config="cpu", overrides=tiny_overrides)
    assert [row["name"].split()[0] for row in rows] == ROW_NAMES
    for row_name, result_key in (("+circle", "source_only"), ("+neighbourhood", "adapted")):
        assert rows[ROW_NAMES.index(row_name)]["mAP"]["values"][0] == finished_run.results[result_key]["mAP"]
    assert len({row["mAP"]["mean"] for row in rows}) == 8
    assert rows[0]["mAP"]["spread"] == pytest.approx(np.std(rows[0]["mAP"]["values"], ddof=1))
    assert len(list(tmp_path.rglob("policy.json"))) == 2 and len(list(tmp_path.rglob("*.safetensors"))) == 14
    assert json.loads((tmp_path / "ablation.json").read_text()) == rows
    assert "±" in (tmp_path / "ablation.md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_ablate_trains_one_model_per_distinct_policy(finished_run, source, target, recipe, tmp_path):
    policies = ["none", "searched", "controller", "original", "random", finished_run.directory / "policy.json"]
    scores = [row["mAP"]["mean"] for row in ablate(source, target, tmp_path, policies=policies, config=recipe)]
    none_score, searched_score, _, original_score, random_score, file_score = scores
    assert searched_score == file_score == finished_run.results["source_only"]["mAP"]
    assert len({none_score, searched_score, original_score, random_score}) == 4
    # After so few trials both samplers may select the same policy, but their proposals differ.
    controller_history = TrialHistory.load(tmp_path / "seed-0/controller/search.json")
    assert controller_history != TrialHistory.load(tmp_path / "seed-0/search.json")
    assert (tmp_path / "seed-0/controller/policy.json").exists()
    assert len(list(tmp_path.rglob("*.safetensors"))) == len(set(scores))
    assert "| random |" in (tmp_path / "policies.md").read_text(encoding="utf-8")


def test_ablate_keeps_stored_rows_when_given_fewer_seeds_or_policies(source, target, recipe, tmp_path):
    rows = ablate(source, target, tmp_path, seeds=2, policies=["none", "colour"], config=recipe)
    assert ablate(source, target, tmp_path, seeds=1, policies=["none"], config=recipe) == rows
    header, _, *lines = (tmp_path / "policies.md").read_text(encoding="utf-8").splitlines()
    assert header.endswith("| Seeds |") and [line.endswith("| 2 |") for line in lines] == [True, True]

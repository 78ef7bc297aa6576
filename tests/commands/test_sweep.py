import csv
import json
import shutil
from collections import Counter

import pytest

from reid import ReidError, pipeline
from reid.ablation import sweep
from reid.run import experiment, stages
from reid.run.file_names import CONFIG_FILE
from reid.utils.locks import lock_directory

pytestmark = pytest.mark.slow


@pytest.fixture
def stage_counts(monkeypatch):
    """The number of times that each stage has trained. A search trains `child-1`."""
    counts, fit_method = Counter(), stages.fit_method

    def count_and_fit(method, schedule, seed, stage_name, **options):
        counts[stage_name] += 1
        return fit_method(method, schedule, seed, stage_name, **options)

    monkeypatch.setattr(stages, "fit_method", count_and_fit)
    return counts


def read_csv(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def test_sweep_shares_unaffected_stages_and_equals_separate_runs(source, target, recipe, stage_counts, tmp_path):
    directory, rates = tmp_path / "sweep", [1e-4, 3.5e-4, 1e-3, 3e-3, 1e-2]
    rows = sweep(source, target, directory, vary={"adapt.rate": rates}, config=recipe)
    assert stage_counts == {"child-1": 1, "train": 1, "adapt": 5}
    assert [row["settings"] for row in rows] == [{"adapt.rate": rate} for rate in rates]
    assert len({row["mAP"]["mean"] for row in rows}) > 1

    # The first value is the recipe's, as is one of the rates, so that row exists.
    rows = sweep(source, target, directory, vary={"loss.circle_weight": [0.03, 1]})
    assert stage_counts == {"child-1": 2, "train": 2, "adapt": 6} and len(rows) == 6
    sweep(source, target, directory, vary={"train.steps": [3]})
    assert stage_counts == {"child-1": 2, "train": 3, "adapt": 7}

    overrides = {"loss.circle_weight": 1, "report.pictures": False}
    results = pipeline.run(source, target, tmp_path / "run", config=recipe, overrides=overrides)
    assert read_csv(directory / "sweep.csv")[5] == {
        **{"adapt.rate": "0.00035", "loss.circle_weight": "1.0", "train.steps": "4", "seed_count": "1"},
        **{key: str(results["adapted"][key]) for key in ("mAP", "rank1")},
        **{"mAP_std": "", "rank1_std": ""},
    }


def test_sweep_of_starting_weights_loads_each_file(source, target, make_model, make_recipe, tmp_path):
    recipe, weights = make_recipe("cpu", {"model.bands": [0, 0, 2, 1], "train.rate": 0}), make_model()
    rows = sweep(source, target, tmp_path, vary={"model.weights": ["none", weights]}, policy="none", config=recipe)
    assert len({path.read_bytes() for path in tmp_path.glob("seed-0/train-*/model.safetensors")}) == len(rows) == 2


def test_overlapping_jobs_with_different_seeds_fill_one_table(source, target, recipe, tmp_path, monkeypatch):
    def run_sweep(name, seed, seeds=1):
        options = {"vary": {"adapt.rate": [1e-3]}, "policy": "none", "config": recipe, "overrides": {"seed": seed}}
        return sweep(source, target, tmp_path / name, seeds=seeds, **options)

    def run_other_job_and_train(*arguments):
        monkeypatch.undo()
        assert run_sweep("jobs", seed=3)[0]["seeds"] == [3]
        stages.train_source_model(*arguments)

    monkeypatch.setattr(experiment, "train_source_model", run_other_job_and_train)
    rows = run_sweep("jobs", seed=4)
    assert rows == run_sweep("together", seed=3, seeds=2) and rows[0]["seeds"] == [3, 4]
    with lock_directory(tmp_path / "jobs/seed-3", CONFIG_FILE), pytest.raises(ReidError, match="Another run is using"):
        run_sweep("jobs", seed=3)


def test_report_restores_every_output_of_sweep_without_data_or_models(source, target, recipe, run_cli, tmp_path):
    options = ["--source", source, "--target", target, "--out", tmp_path, "--config", recipe, "--policy", "none"]
    status, stdout, _ = run_cli("sweep", *options, "--vary", "model.bands=[0,0,1,1],[0,0,2,1]")
    assert status == 0 and stdout == (tmp_path / "sweep.md").read_text(encoding="utf-8")
    assert json.loads((tmp_path / "sweep.json").read_text())[0]["settings"] == {"model.bands": [0, 0, 1, 1]}
    paths = [tmp_path / "report.html", *(tmp_path / f"sweep.{suffix}" for suffix in ("csv", "md", "tex", "pdf", "png"))]
    contents = [path.read_bytes() for path in paths]
    assert contents[-2].startswith(b"%PDF") and contents[-1].startswith(b"\x89PNG")
    shutil.rmtree(tmp_path / "seed-0")
    for path in paths:
        path.unlink()
    assert run_cli("report", tmp_path)[0] == 0 and [path.read_bytes() for path in paths] == contents


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["adapt.rate"], "list of values"),
        (["adapt.lr=1,2"], "Did you mean 'adapt.rate'"),
        (["adapt.rate=1e-3,0.001"], "one value twice"),
        (["adapt.rate=1,-1"], "must be at least 0"),
        (["adapt.rate=1", "--vary", "adapt.rate=2"], "gives adapt.rate twice"),
        (["adapt.rate=1,2", "adapt.rate", "3"], "both varied and set"),
        (["adapt.rate=1,2", "--seeds", "0"], "at least one seed"),
        (["adapt.rate=1,2", "minutes", "5"], "time budget"),
        (["adapt.paper.neighbours=2,4"], "no effect here: adapt.method is camera_aware"),
        (["search.keep=1,2", "--policy", "colour"], "does not search"),
        (["seed=1,2"], "--seeds"),
        (["evaluate.camera_rule=true,false"], "cannot be varied"),
        (["model.weights=none,absent.pth"], "no file absent.pth"),
    ],
)
def test_sweep_refuses_invalid_grid_and_writes_nothing(arguments, message, source, target, recipe, run_cli, tmp_path):
    options = ["--source", source, "--target", target, "--out", tmp_path / "sweep", "--config", recipe]
    status, _, stderr = run_cli("sweep", *options, "--vary", *arguments)
    assert status == 2 and message in stderr and not (tmp_path / "sweep").exists()

"""`--minutes` and sizing by data, through the commands. The unit costs are fixed, so no test depends on a clock."""

import pytest
import torch
import yaml
from foreign_checkpoints import make_osnet_state

from reid import ReidError, pipeline
from reid.config.loading import load_config
from reid.models.loading import resolve_model
from reid.models.model_file import load_model
from reid.run import planning
from reid.run.calibration import UnitCosts, measure_unit_costs
from reid.run.preparation import open_job
from reid.training import loop


@pytest.fixture
def set_step_seconds(monkeypatch):
    def set_seconds(seconds):
        def get_costs(job, *_):
            pixel_ratio = job.config.model.height * job.config.model.width / (256 * 128)
            step_seconds = seconds * (pixel_ratio if job.config.model.height > 32 else 1)
            return UnitCosts(step_seconds, step_seconds, 0, 0, 0, 0)

        monkeypatch.setattr(planning, "measure_unit_costs", get_costs)

    return set_seconds


@pytest.fixture
def unsized_overrides(tiny_overrides):
    """The tiny settings of `reid train`, without its steps."""
    keys = [key for key in tiny_overrides if not key.startswith(("search", "adapt", "train.steps"))]
    return {key: tiny_overrides[key] for key in keys} | {"report.pictures": False}


def read_settings(directory):
    return yaml.safe_load((directory / "config.yaml").read_text())


def test_measure_unit_costs_times_only_planned_stages(source, target, recipe, tmp_path):
    with open_job("run", tmp_path, recipe, None, stage_names=["train", "adapt"], source=source, target=target) as job:
        generator_state = torch.get_rng_state()
        assert min(vars(measure_unit_costs(job, ["train", "adapt"])).values()) > 0
        assert measure_unit_costs(job, ["adapt"]).source_step == measure_unit_costs(job, ["train"]).adaptation_step == 0
        assert torch.equal(torch.get_rng_state(), generator_state)


def test_cli_stores_and_announces_steps_that_fill_budget(run_cli, source, recipe, tmp_path, set_step_seconds):
    set_step_seconds(500)
    status, _, log = run_cli("train", "--source", source, "--out", tmp_path, "--config", recipe, "--minutes", 105)
    settings = read_settings(tmp_path)
    assert (status, settings["minutes"], settings["train"]["steps"]) == (0, 105, 12)
    assert "for about 100 minutes, with train.steps 12" in log


@pytest.mark.parametrize("repeats_command", [True, False])
@pytest.mark.slow
def test_killed_run_with_budget_resumes_to_same_weights_on_slower_host(
    repeats_command, source, target, recipe, tmp_path, set_step_seconds, monkeypatch
):
    def run(name, **arguments):
        return pipeline.run(source, target, tmp_path / name, **arguments)

    def save_and_interrupt(path, *arguments):
        save_checkpoint(path, *arguments)
        if path.name == "checkpoint-adapt.pt":
            raise KeyboardInterrupt

    save_checkpoint = loop.save_checkpoint
    arguments = {
        "config": recipe,
        "minutes": 205,
        "overrides": {"checkpoint_seconds": 0, "report.pictures": False, "adapt.rounds": 3},
    }
    set_step_seconds(500)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "save_checkpoint", save_and_interrupt)
        run("killed", **arguments)
    set_step_seconds(5000)
    run("uninterrupted", config=tmp_path / "killed/config.yaml")
    with pytest.raises(ReidError, match=r"minutes was 205\.0 and is now 9\.0"):
        run("killed", minutes=9)
    run("killed", **(arguments if repeats_command else {}))
    adapt_settings = read_settings(tmp_path / "killed")["adapt"]
    assert adapt_settings["steps"] == 12 < sum(adapt_settings["round_steps"])  # the steps are faster than calibrated
    weights = [(tmp_path / name / "model.safetensors").read_bytes() for name in ("killed", "uninterrupted")]
    assert weights[0] == weights[1]


@pytest.mark.parametrize(
    ("minutes", "overrides", "expected_height", "expected_frozen_count"),
    [
        (100, {}, 256, 0),
        (30, {}, 256, 2),
        (8, {}, 192, 2),
        (11, {"model.height": 256, "adapt.frozen_layers": 0}, 256, 0),
    ],
)
def test_budget_chooses_input_size_and_frozen_layers_unless_given(
    minutes, overrides, expected_height, expected_frozen_count, target, tmp_path, set_step_seconds
):
    torch.save(make_osnet_state(), tmp_path / "osnet.pth")
    set_step_seconds(60)
    overrides = {"minutes": minutes, "device": "cpu", "adapt.batch": 8, **overrides}
    model = resolve_model(tmp_path / "osnet.pth")
    with open_job("adapt", tmp_path / "run", None, overrides, stage_names=["adapt"], target=target, model=model) as job:
        assert job.config.model.height == job.target.pixels.shape[1] == expected_height
        assert job.config.adapt.frozen_layers == expected_frozen_count


@pytest.mark.slow
def test_starting_model_keeps_its_own_input_size(target, tmp_path):
    """A baseline at a smaller size would score lower than the user's model does, and exaggerate the gain."""
    torch.save(make_osnet_state(), model_path := tmp_path / "osnet.pth")
    overrides = {"model.height": 32, "model.width": 16, "adapt.steps": 2, "adapt.rounds": 1, "device": "cpu"}
    results = pipeline.adapt(target, tmp_path / "run", model=model_path, policy="none", overrides=overrides)
    assert load_model(tmp_path / "run/source.safetensors").architecture.size == (256, 128)
    assert load_model(tmp_path / "run/model.safetensors").architecture.size == (32, 16)
    assert results["source_only"]["mAP"] == pipeline.evaluate(model_path, target)["mAP"]


def test_min_epochs_raises_steps_unless_user_sets_them(source, unsized_overrides, tmp_path):
    def get_step_count(name, recipe, overrides):
        with open_job("train", tmp_path / name, recipe, overrides, stage_names=["train"], source=source) as job:
            assert load_config(job.directory / "config.yaml") == job.config
            return job.config.train.steps

    (recipe := tmp_path / "recipe.yaml").write_text("base: cpu\ntrain: {steps: 7, min_epochs: 1000}")
    assert get_step_count("a", "cpu", unsized_overrides) == 600
    assert get_step_count("b", "cpu", unsized_overrides | {"train.min_epochs": 1000}) == 1000 * 48 // 16
    assert get_step_count("c", recipe, unsized_overrides) == 7


@pytest.mark.parametrize(
    ("minutes", "overrides", "message"),
    [
        (10, {}, r"--minutes 10 is too short.* about 83\.\d minutes"),
        (0, {}, "must be above 0"),
        (float("nan"), {}, "must be above 0"),
        (float("inf"), {}, "minutes must be a finite number"),
        (500, {"train.steps": 5}, r"--minutes has no effect, since the command sets train\.steps"),
        (500, {"minutes": 5}, "given twice"),
        (None, {"train.steps": 5, "train.min_epochs": 2}, r"train\.min_epochs has no effect"),
    ],
)
def test_train_refuses_invalid_budget_and_leaves_nothing(
    minutes, overrides, message, source, recipe, tmp_path, set_step_seconds
):
    set_step_seconds(500)
    with pytest.raises(ReidError, match=message):
        pipeline.train(source, tmp_path / "run", minutes=minutes, config=recipe, overrides=overrides)
    assert not (tmp_path / "run").exists()


def test_search_refuses_budget(source, recipe, tmp_path):
    with pytest.raises(ReidError, match="only run, train and adapt take a time budget"):
        pipeline.search(source, out=tmp_path, config=recipe, overrides={"minutes": 5})

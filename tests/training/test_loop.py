from dataclasses import replace

import pytest
import torch

from reid import Policy, ReidError, pipeline
from reid.losses.invariance import proxy_loss
from reid.methods import camera_aware
from reid.run.preparation import open_job
from reid.run.stages import adapt_model


def test_fit_method_names_nan_loss_and_keeps_last_checkpoint(target, tmp_path, monkeypatch, make_recipe):
    calibration_step_count = 2
    loss_factors = iter([1] * calibration_step_count + [1, 1, torch.nan, 1])
    monkeypatch.setattr(camera_aware, "proxy_loss", lambda *arguments: proxy_loss(*arguments) * next(loss_factors))
    with pytest.raises(ReidError, match="the loss 'neighbourhood' became NaN"):
        pipeline.adapt(target, tmp_path, config=make_recipe("cpu", {"checkpoint_seconds": 0}))
    checkpoint = torch.load(tmp_path / "checkpoint-adapt.pt")
    assert checkpoint["step"] == 2 and all(tensor.isfinite().all() for tensor in checkpoint["method"].values())


@pytest.mark.parametrize(("optimizer", "round_count"), [("adam", 3), ("sgd", 3), ("sgd", 1)])
def test_adapt_raises_and_saves_no_model_on_divergence(target, recipe, optimizer, round_count, tmp_path):
    overrides = {
        "adapt.rate": 10_000,
        "adapt.head_rate_factor": 10_000,
        "adapt.steps": 3,
        "adapt.rounds": round_count,
        "adapt.optimizer": optimizer,
    }
    with pytest.raises(ReidError, match="became NaN or infinite"):
        pipeline.adapt(target, tmp_path, config=recipe, overrides=overrides)
    assert not (tmp_path / "model.safetensors").exists()


def test_fit_method_accumulates_set_up_seconds_across_checkpoints(target, model_path, make_recipe, tmp_path):
    recipe, set_up_times = make_recipe("cpu", {"checkpoint_seconds": 0, "adapt.rounds": 4}), []

    def record_set_up_time(schedule, round_index, set_up_seconds):
        set_up_times.append(set_up_seconds)
        return schedule

    with open_job("adapt", tmp_path, recipe, None, stage_names=["adapt"], target=target) as job:
        adapt_model(replace(job, adjust_schedule=record_set_up_time), model_path, Policy(), tmp_path / "adapted")
    assert 0 == set_up_times[0] < set_up_times[1] < set_up_times[2] < set_up_times[3]

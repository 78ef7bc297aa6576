from types import SimpleNamespace

import pytest

from reid.config.loading import load_config
from reid.run import pacing
from reid.run.builders import build_adaptation_schedule
from reid.run.calibration import UnitCosts
from reid.run.duration import DurationModel
from reid.run.resolved_config import ResolvedConfig
from reid.run.sizing import size_by_time

MODEL = DurationModel(UnitCosts(0, 0.3, 2e-3, 3e-3, 2e-4, 1e-8), ["adapt"], 12_000, 19_000)
BUDGET_SECONDS = 3600


@pytest.mark.parametrize(
    ("step_slowdown", "embedding_slowdown", "second_half_slowdown"),
    [(1, 1, 1), (1.7, 1.7, 1), (0.5, 0.5, 1), (0.4, 1.3, 1), (1, 1, 1.5)],
)
def test_pacer_keeps_budget_when_speed_differs_from_calibration(
    step_slowdown, embedding_slowdown, second_half_slowdown, tmp_path, monkeypatch
):
    clock = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    config = size_by_time(load_config("cpu"), MODEL, BUDGET_SECONDS, ())
    pacer = pacing.Pacer(MODEL, BUDGET_SECONDS, ResolvedConfig(config, {}, {"sources": []}, {}, "cpu"), tmp_path)
    schedule, total_set_up_seconds = build_adaptation_schedule(config), 0
    for index in range(config.adapt.rounds):
        finished_lengths = schedule.round_steps[:index]
        schedule = pacer.adjust_schedule(schedule, index, total_set_up_seconds)
        assert schedule.round_steps[:index] == finished_lengths
        slowdown = second_half_slowdown if clock.seconds > BUDGET_SECONDS / 2 else 1
        set_up_seconds = slowdown * embedding_slowdown * MODEL.estimate_set_up(config, range(index, index + 1))
        step_seconds = slowdown * step_slowdown * MODEL.costs.adaptation_step
        total_set_up_seconds += set_up_seconds
        clock.seconds += set_up_seconds + step_seconds * schedule.round_steps[index]
    clock.seconds += slowdown * embedding_slowdown * MODEL.estimate_after_last_round(config)
    assert clock.seconds == pytest.approx(BUDGET_SECONDS, rel=0.04)
    assert build_adaptation_schedule(load_config(tmp_path / "config.yaml")) == schedule

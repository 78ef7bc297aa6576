"""Keeping a time budget when the machine's speed changes, by adjusting the lengths of the remaining rounds."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

from reid.config.loading import apply_overrides
from reid.run.directory import save_run_config
from reid.run.duration import DurationModel
from reid.run.resolved_config import ResolvedConfig
from reid.runtime.distributed import broadcast_object
from reid.training.schedule import Schedule

MAX_LENGTH_FACTOR = 4  # of a round, relative to the plan


@dataclass
class Pacer:
    """Each adjustment is stored as `adapt.round_steps`, so a resumed or repeated run takes the same steps."""

    model: DurationModel
    deadline: float  # from time.monotonic
    config: ResolvedConfig
    run_directory: Path
    first_round_time: float = 0.0

    def adjust_schedule(self, schedule: Schedule, round_index: int, set_up_seconds: float) -> Schedule:
        """Return `schedule` with the rounds from `round_index` on resized to end at the deadline.

        The earlier rounds spent `set_up_seconds` on embedding and clustering. That speed also predicts the final
        evaluation, and it may differ from the calibration by another factor than the speed of the steps.
        """
        now, settings, lengths = time.monotonic(), self.config.settings, list(schedule.get_round_lengths().values())
        finished_lengths, remaining_rounds = lengths[:round_index], range(round_index, len(lengths))
        step_seconds, set_up_slowdown = self.model.costs.adaptation_step, 1.0
        if round_index == 0:
            self.first_round_time = now
        else:
            step_seconds = (now - self.first_round_time - set_up_seconds) / sum(finished_lengths)
            set_up_slowdown = set_up_seconds / self.model.estimate_set_up(settings, range(round_index))
        overhead_seconds = self.model.estimate_set_up(settings, remaining_rounds)
        overhead_seconds += self.model.estimate_after_last_round(settings)
        step_count = (self.deadline - now - set_up_slowdown * overhead_seconds) / step_seconds
        max_length = MAX_LENGTH_FACTOR * schedule.step_count // len(lengths)
        length = broadcast_object(max(1, min(round(step_count / len(remaining_rounds)), max_length)))

        round_steps = finished_lengths + [length] * len(remaining_rounds)
        adjusted_settings = apply_overrides(settings, {"adapt.round_steps": round_steps})
        save_run_config(self.run_directory, replace(self.config, settings=adjusted_settings))
        return replace(schedule, round_steps=tuple(round_steps))

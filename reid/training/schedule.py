"""The optimizer's settings, and the learning rate and the rounds as functions of the step."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

STEP_DECAY_PROGRESS, STEP_DECAY_FACTOR = 2 / 3, 0.1


@dataclass(frozen=True)
class Schedule:
    step_count: int
    round_count: int
    optimizer: str
    learning_rate: float
    head_rate_factor: float
    weight_decay: float
    warmup_fraction: float
    decay: str
    layer_decay: float = 1.0
    round_steps: tuple[int, ...] = ()  # the actual length of each round, if it differs from the planned one

    @property
    def total_step_count(self) -> int:
        """The number of steps that run. `step_count` is the planned number, on which progress is measured."""
        return sum(self.round_steps) or self.step_count

    def get_round_lengths(self) -> dict[int, int]:
        """Return the number of steps in each round, by its first step."""
        return dict(zip(self._boundaries[:-1].tolist(), np.diff(self._boundaries).tolist(), strict=True))

    def get_progress(self, step: int) -> float:
        """Return the completed fraction at `step`. Each round covers its planned fraction, whatever its length."""
        return self._get_planned_step(step) / self.step_count

    def get_rate_factor(self, step: int) -> float:
        """Return the learning rate at `step` as a fraction of `learning_rate`."""
        progress = self.get_progress(step)
        warmup_factor = min(1, (self._get_planned_step(step) + 1) / max(1, self.warmup_fraction * self.step_count))
        if self.decay == "cosine":
            return warmup_factor * (1 + math.cos(math.pi * progress)) / 2
        return warmup_factor * (STEP_DECAY_FACTOR if progress >= STEP_DECAY_PROGRESS else 1)

    def _get_planned_step(self, step: int) -> float:
        return float(np.interp(step, self._boundaries, self._planned_boundaries)) if self.round_steps else step

    @cached_property
    def _planned_boundaries(self) -> np.ndarray:
        return np.unique(np.arange(self.round_count + 1) * self.step_count // self.round_count)

    @cached_property
    def _boundaries(self) -> np.ndarray:
        return np.cumsum([0, *self.round_steps]) if self.round_steps else self._planned_boundaries


# Takes a schedule, the index of the next round and the seconds spent on the set-up of the earlier rounds. It may change
# the lengths of the next round and of later ones.
type ScheduleAdjuster = Callable[[Schedule, int, float], Schedule]

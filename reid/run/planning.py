"""Planning a job: its sized settings and its expected duration, from calibration on its own data and device."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from reid.config.plugins import OSNET_NAMES
from reid.config.sections import MAX_LISTED_ROUND_COUNT, Config
from reid.run.calibration import measure_unit_costs
from reid.run.duration import DurationModel
from reid.run.job import Job
from reid.run.pacing import Pacer
from reid.run.sizing import INPUT_SIZE_KEYS, BudgetError, size_by_time
from reid.runtime.distributed import broadcast_object
from reid.utils.errors import ReidError

CALIBRATION_FRACTION, MAX_CALIBRATION_SECONDS = 0.03, 40  # of the budget
START_UP_SECONDS = 4  # imports and loading, before `start_time`
# The next smaller input is taken when a scale allows fewer epochs than this. A trained model loses much accuracy away
# from its own size (docs/results.md), so it is reduced later and less than a new network.
NEW_NETWORK_MIN_EPOCHS = {1.0: 6.0, 0.75: 6.0, 0.5: 0.0}
TRAINED_MODEL_MIN_EPOCHS = {1.0: 2.0, 0.75: 0.0}
# Freezing OSNet's stem and first stage gains accuracy in a short run, and loses some in a long one.
MIN_UNFROZEN_EPOCHS, OSNET_FROZEN_LAYER_COUNT = 12, 2
FROZEN_STEP_COST = 0.7  # relative to a full step
MIN_SCALED_HEIGHT, SIZE_MULTIPLE = 128, 16


@dataclass(frozen=True)
class Planner:
    stage_names: Sequence[str]
    fixed_keys: Collection[str]
    baseline_size: tuple[int, int] | None  # the input size of the model given as --model, if any
    start_time: float  # of the command, from time.monotonic

    def estimate_seconds(self, job: Job) -> float:
        """Return the expected duration of all stages of `job`."""
        return self._calibrate(job).estimate_total(job.config)

    def fit_to_budget(self, job: Job) -> tuple[Job, float]:
        """Return `job` with the settings that use up its `minutes`, and the stages' expected seconds."""
        job = self._reduce_step_cost(job)
        model = self._calibrate(job, min(CALIBRATION_FRACTION * 60 * job.config.minutes, MAX_CALIBRATION_SECONDS))
        remaining_seconds = self._get_remaining_seconds(job.config)
        try:
            config = size_by_time(job.config, model, remaining_seconds, self.fixed_keys)
        except BudgetError as error:
            required_minutes = job.config.minutes + (error.required_seconds - remaining_seconds) / 60
            raise ReidError(
                f"--minutes {job.config.minutes:g} is too short: on {job.runtime}, the shortest run with these data "
                f"and settings takes about {required_minutes:.1f} minutes. Raise --minutes, or use less data."
            ) from None
        job = job.with_config(config)
        has_fixed_rounds = any(key in self.fixed_keys for key in ("adapt.steps", "adapt.round_steps"))
        if not has_fixed_rounds and config.adapt.rounds <= MAX_LISTED_ROUND_COUNT:
            deadline = self.start_time + 60 * config.minutes - START_UP_SECONDS
            pacer = Pacer(model, deadline, job.resolved_config, job.directory)
            job = replace(job, adjust_schedule=pacer.adjust_schedule)
        return job, model.estimate_total(config)

    def _reduce_step_cost(self, job: Job) -> Job:
        """Return `job` with frozen layers and then a smaller input, as far as its budget allows too few epochs."""
        sizes, config = self._list_input_sizes(job.config), job.config
        can_freeze = config.model.backbone in OSNET_NAMES and "adapt" in self.stage_names
        can_freeze = can_freeze and "adapt.frozen_layers" not in self.fixed_keys
        if len(sizes) == 1 and not can_freeze:
            return job
        model, overrides = self._calibrate(job), {}
        if can_freeze and self._count_epochs(job, model) < MIN_UNFROZEN_EPOCHS:
            overrides["adapt.frozen_layers"] = OSNET_FROZEN_LAYER_COUNT
            step_seconds = FROZEN_STEP_COST * model.costs.adaptation_step
            model = replace(model, costs=replace(model.costs, adaptation_step=step_seconds))
        for (height, width), min_epochs in sizes.items():
            pixel_ratio = height * width / (config.model.height * config.model.width)
            if self._count_epochs(job, model.scale_pixels(pixel_ratio)) >= min_epochs:
                break
        return job.make_variant("", {**overrides, "model.height": height, "model.width": width})

    def _list_input_sizes(self, config: Config) -> dict[tuple[int, int], float]:
        """Return the permitted input sizes in descending order, each with the epochs that it must allow."""
        height, width = config.model.height, config.model.width
        min_epochs_by_scale = TRAINED_MODEL_MIN_EPOCHS if self.baseline_size else NEW_NETWORK_MIN_EPOCHS
        sizes = {(height, width): min_epochs_by_scale[1]}
        if not any(key in self.fixed_keys for key in INPUT_SIZE_KEYS):
            for scale, min_epochs in min_epochs_by_scale.items():
                if scale < 1 and scale * height >= MIN_SCALED_HEIGHT:
                    sizes[_round_length(scale * height), _round_length(scale * width)] = min_epochs
        return sizes

    def _count_epochs(self, job: Job, model: DurationModel) -> float:
        """Return the passes over its data that the last stage can make within the budget."""
        try:
            config = size_by_time(job.config, model, self._get_remaining_seconds(job.config), self.fixed_keys)
        except BudgetError:
            return 0
        data = job.resolved_config.data_summary
        if "adapt" in self.stage_names:
            return config.adapt.steps * config.adapt.batch / data["target_images"]
        return config.train.steps * config.train.batch / data["source_images"]

    def _calibrate(self, job: Job, calibration_seconds: float = 0) -> DurationModel:
        height, width = job.resolved_config.architecture.size
        baseline_height, baseline_width = self.baseline_size or (height, width)
        return DurationModel(
            measure_unit_costs(job, self.stage_names, calibration_seconds),
            self.stage_names,
            target_image_count=job.resolved_config.data_summary["target_images"],
            test_image_count=sum(len(benchmark.crops) for benchmark in job.inputs.benchmarks_by_name.values()),
            baseline_pixel_ratio=baseline_height * baseline_width / (height * width),
        )

    def _get_remaining_seconds(self, config: Config) -> float:
        elapsed_seconds = broadcast_object(time.monotonic() - self.start_time)
        return 60 * config.minutes - START_UP_SECONDS - elapsed_seconds


def _round_length(length: float) -> int:
    return max(1, round(length / SIZE_MULTIPLE)) * SIZE_MULTIPLE

"""Sizing a run: the settings that follow from the amount of data, and from a time budget."""

import math
from collections.abc import Collection
from typing import Any

from reid.config.loading import apply_overrides
from reid.config.sections import MAX_STEP_COUNT, Config
from reid.run.duration import DurationModel
from reid.run.inputs import DataSummary
from reid.utils.errors import ReidError

STEP_KEYS = {"train": "train.steps", "adapt": "adapt.steps"}  # by stage name
# The search's settings that a time budget may lower, with their lower limits.
MIN_SEARCH_SETTINGS = {"search.trials": 10, "search.images": 32, "search.keep": 4, "search.steps": 10}
DURATION_KEYS = (*STEP_KEYS.values(), "adapt.rounds", "adapt.round_steps", "adapt.norm_images", *MIN_SEARCH_SETTINGS)
INPUT_SIZE_KEYS = ("model.height", "model.width")
BUDGET_KEYS = (*DURATION_KEYS, *INPUT_SIZE_KEYS, "adapt.frozen_layers")  # all that a time budget may decide

MAX_SEARCH_FRACTION = 0.12  # of the budget
MAX_NORM_STATISTICS_FRACTION, MIN_NORM_IMAGE_COUNT = 0.02, 256
SEARCH_REDUCTION_FACTOR = 0.8
ROUND_TIME_FRACTION = 0.2  # of the time for adaptation steps, spent on the embedding and clustering between rounds
MIN_ROUND_COUNT, MAX_ROUND_COUNT, MIN_STEPS_PER_ROUND = 1, 50, 25
MIN_STEP_COUNT = 10


def size_by_data(config: Config, data: DataSummary, fixed_keys: Collection[str]) -> Config:
    """Raise each stage's steps until they cover its `min_epochs`, unless they are among `fixed_keys`."""
    step_counts = {}
    for stage_name, settings, image_count in (
        ("train", config.train, data["source_images"]),
        ("adapt", config.adapt, data["target_images"]),
    ):
        required_count = min(MAX_STEP_COUNT, math.ceil(settings.min_epochs * image_count / settings.batch))
        step_counts[STEP_KEYS[stage_name]] = max(settings.steps, required_count)
    return apply_unless_fixed(config, step_counts, fixed_keys)


def size_by_time(config: Config, model: DurationModel, seconds: float, fixed_keys: Collection[str]) -> Config:
    """Return `config` with the most steps whose expected duration is within `seconds`. `fixed_keys` do not change.

    The search is first reduced to MAX_SEARCH_FRACTION of the time, or skipped. The stages' steps keep their ratio.
    """
    config = apply_unless_fixed(config, {"adapt.round_steps": []}, fixed_keys)
    if "adapt" in model.stage_names and model.costs.embedded_image:
        affordable_count = int(MAX_NORM_STATISTICS_FRACTION * seconds / model.costs.embedded_image)
        image_count = min(config.adapt.norm_images, max(MIN_NORM_IMAGE_COUNT, affordable_count))
        config = apply_unless_fixed(config, {"adapt.norm_images": image_count}, fixed_keys)
    if {"search", "model_search"} & set(model.stage_names):
        config = _reduce_search(config, model, MAX_SEARCH_FRACTION * seconds, fixed_keys)
    base_counts = {"train.steps": config.train.steps, "adapt.steps": config.adapt.steps}
    base_counts = {STEP_KEYS[name]: base_counts[STEP_KEYS[name]] for name in model.stage_names if name in STEP_KEYS}

    def scale_steps(log_factor: float) -> Config:
        settings = {
            key: min(MAX_STEP_COUNT, max(MIN_STEP_COUNT, round(count * math.exp(log_factor))))
            for key, count in base_counts.items()
        }
        if "adapt.steps" in settings:
            step_count = config.adapt.steps if "adapt.steps" in fixed_keys else settings["adapt.steps"]
            settings["adapt.rounds"] = _choose_round_count(step_count, model)
        return apply_unless_fixed(config, settings, fixed_keys)

    # The duration increases with the factor, so bisection finds the largest one that fits.
    low, high = -math.log(MAX_STEP_COUNT), math.log(MAX_STEP_COUNT)
    if (shortest_seconds := model.estimate_total(scale_steps(low))) > seconds:
        raise BudgetError(shortest_seconds)
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if model.estimate_total(scale_steps(middle)) <= seconds else (low, middle)
    return scale_steps(low)


class BudgetError(ReidError):
    """Even the shortest run, of `required_seconds`, exceeds the time budget."""

    def __init__(self, required_seconds: float) -> None:
        super().__init__(f"The run needs at least {required_seconds:.0f} s.")
        self.required_seconds = required_seconds


def _reduce_search(config: Config, model: DurationModel, seconds: float, fixed_keys: Collection[str]) -> Config:
    while model.estimate_search(config) > seconds:
        values = {key: getattr(config.search, key.removeprefix("search.")) for key in MIN_SEARCH_SETTINGS}
        reduced_values = {
            key: min(value, max(MIN_SEARCH_SETTINGS[key], int(SEARCH_REDUCTION_FACTOR * value)))
            for key, value in values.items()
        }
        reduced_config = apply_unless_fixed(config, reduced_values, fixed_keys)
        if reduced_config == config:
            return apply_unless_fixed(config, {"search.trials": 0}, fixed_keys)
        config = reduced_config
    return config


def _choose_round_count(step_count: int, model: DurationModel) -> int:
    affordable_count = ROUND_TIME_FRACTION * step_count * model.costs.adaptation_step / model.estimate_round()
    return max(MIN_ROUND_COUNT, min(round(affordable_count), step_count // MIN_STEPS_PER_ROUND, MAX_ROUND_COUNT))


def apply_unless_fixed(config: Config, settings: dict[str, Any], fixed_keys: Collection[str]) -> Config:
    return apply_overrides(config, {key: value for key, value in settings.items() if key not in fixed_keys})

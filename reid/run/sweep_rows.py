"""The rows of a sweep. A stage's directory is named by the varied settings that it reads, so rows share it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from reid.augment.policy import Policy
from reid.config.effects import Plan, check_varied_keys, is_read_by_stage
from reid.config.loading import Overrides, apply_overrides, get_setting
from reid.models.pretrained import resolve_weights
from reid.report.ablation_table import format_settings
from reid.run.builders import build_network, build_search_space
from reid.run.experiment import Row
from reid.run.job import Job
from reid.run.resources import check_resources
from reid.run.stages import search_policy
from reid.runtime.device import choose_runtime
from reid.utils.errors import ReidError
from reid.utils.files import compute_digest

type Grid = Mapping[str, Sequence[Any]]  # the values of each varied key


def list_combinations(grid: Grid) -> list[dict[str, Any]]:
    if not grid or any(isinstance(values, str) or not values for values in grid.values()):
        raise ReidError("A sweep needs a list of values for at least one setting, as in --vary adapt.rate=1e-4,3e-4.")
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def list_stage_runs(grid: Grid, stage_names: Sequence[str]) -> list[str]:
    """Return each of `stage_names` as many times as one seed of the sweep runs it."""
    return [
        stage_name
        for stage_name in stage_names
        for _ in product(*(values for key, values in grid.items() if is_read_by_stage(key, stage_name)))
    ]


def check_sweep(job: Job, grid: Grid, plan: Plan) -> None:
    """Refuse a key that has no effect, a repeated value, and a combination that could not run."""
    combinations = list_combinations(grid)
    configs = [apply_overrides(job.config, combination) for combination in combinations]
    check_varied_keys(grid, configs, plan)
    if len({config.model_dump_json() for config in configs}) < len(configs):
        raise ReidError("--vary gives one value twice. Remove the repetition.")
    for combination in combinations:
        variant = _make_stage_job(job, "adapt", combination)
        build_search_space(variant.config)  # refuses unknown operations
        for group, name, options in variant.config.get_components():
            if not group.is_builtin(name):
                group.load_factory(name, options)
        check_resources(variant, list(plan.stages))
        if variant.weights is not job.weights:
            build_network(variant)  # refuses weights that do not fit


def iter_sweep_rows(job: Job, grid: Grid, given_policy: Policy | None) -> Iterator[Row]:
    """Yield an adapted model's row for each combination in `grid`. Without `given_policy`, a policy is searched."""
    for combination in list_combinations(grid):
        # Of `train.steps`, a child model takes only its number of rounds, which does not justify another search.
        search_overrides = {key: value for key, value in combination.items() if key != "train.steps"}
        policy = given_policy or search_policy(_make_stage_job(job, "search", search_overrides))
        adapt_job = _make_stage_job(job, "adapt", combination)
        settings = {key: get_setting(adapt_job.config, key) for key in combination}
        source_job = _make_stage_job(job, "train", combination)
        yield Row(format_settings(settings), adapt_job, source_job, policy, "adapted", settings)


def _make_stage_job(job: Job, stage_name: str, overrides: Overrides) -> Job:
    config = apply_overrides(job.config, overrides)
    changed_settings = {
        key: get_setting(config, key)
        for key in overrides
        if is_read_by_stage(key, stage_name) and get_setting(config, key) != get_setting(job.config, key)
    }
    digest = compute_digest(json.dumps(changed_settings, sort_keys=True).encode())
    variant = job.make_variant(f"{stage_name}-{digest}", overrides)
    if "precision" in changed_settings:
        variant = replace(variant, runtime=choose_runtime(config.device, config.precision))
    if config.model != job.config.model:
        weights = resolve_weights(config.model)
        resolved_config = replace(variant.resolved_config, normalization=weights.normalization if weights else {})
        variant = replace(variant, weights=weights, resolved_config=resolved_config)
    return variant

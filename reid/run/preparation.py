"""Opening a job: its settings, device, data, weights and run directory are all validated before any training."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch

from reid.augment.policy import Policy
from reid.config.effects import Plan, check_overrides_have_effect
from reid.config.loading import Overrides, apply_overrides, flatten_settings, load_config, to_dict
from reid.config.sections import Config
from reid.models.loading import LoadedModel
from reid.models.pretrained import StartingWeights, resolve_weights
from reid.run.builders import build_network, build_search_space
from reid.run.directory import EXPERIMENT_COMMANDS, list_artifacts, open_run_directory, read_run_record, save_run_config
from reid.run.file_names import CONFIG_FILE, MODEL_FILE, POLICY_FILE, RESULTS_FILE, SOURCE_MODEL_FILE
from reid.run.inputs import read_inputs
from reid.run.job import Job
from reid.run.planning import Planner
from reid.run.resolved_config import resolve_config
from reid.run.resources import check_resources
from reid.run.settings import load_run_settings
from reid.run.sizing import BUDGET_KEYS, STEP_KEYS, apply_unless_fixed, size_by_data
from reid.runtime.device import choose_runtime, use_deterministic_algorithms, use_device
from reid.runtime.torchrun import join_torchrun_job
from reid.utils.errors import ReidError
from reid.utils.files import StrPath, compute_digest
from reid.utils.logger import logger

Sources = StrPath | Sequence[StrPath]


@contextmanager
def open_job(
    command: str,
    output_directory: StrPath,
    recipe: StrPath | None,
    overrides: Overrides | None,
    *,
    stage_names: list[str],
    source: Sources | None = None,
    target: StrPath | None = None,
    tests: Sources = (),
    model: LoadedModel | None = None,
    policy: Policy | None = None,
    check_job: Callable[[Job], None] = lambda _: None,
) -> Iterator[Job]:
    """Yield the job of `command`, with `output_directory` locked while the caller runs the stages `stage_names`.

    `check_job` may refuse the job before anything is written. The lock of an ablation or a sweep is released before
    its job is yielded, so that other jobs can run other seeds.
    """
    start_time = time.monotonic()
    with join_torchrun_job(), ExitStack() as stack:
        directory, overrides = Path(output_directory), flatten_settings(overrides or {})
        settings, fixed_keys = load_run_settings(command, directory, recipe, overrides, model)
        if model:
            model.load_for_size((settings.model.height, settings.model.width))  # refuses a size that does not fit
        build_search_space(settings)  # refuses unknown operations
        runtime = choose_runtime(settings.device, settings.precision)
        stack.enter_context(use_device(runtime.device))
        if settings.deterministic:
            stack.enter_context(use_deterministic_algorithms())

        sources = _to_list(source or ())
        inputs = read_inputs(sources, target, settings, runtime.device, directory, is_scored=command != "search")
        inputs.add_tests(_to_list(tests), settings.evaluate.camera_rule)
        plan = Plan(
            stage_names,
            has_source=bool(sources),
            has_target=target is not None,
            has_policy=policy is None or bool(policy.sub_policies),
            has_test_split=bool(inputs.benchmarks_by_name),
            varies_methods=command == "ablate",
            takes_time_budget=command not in EXPERIMENT_COMMANDS,
        )
        check_overrides_have_effect(overrides, settings, plan)
        if not plan.takes_time_budget:  # rows are compared at equal steps, whatever budget the recipe has
            settings = apply_overrides(settings, {"minutes": 0})

        weights = _resolve_run_weights(settings, directory)
        config = resolve_config(settings, _fingerprint_command(command, model, policy), inputs, runtime, weights)
        job = Job(config, directory, inputs, runtime, weights)
        stored_sizes = _read_stored_sizes(job)
        if stored_sizes:
            job = job.with_config(apply_unless_fixed(settings, stored_sizes, fixed_keys))
        else:
            job = job.with_config(size_by_data(settings, config.data_summary, fixed_keys))
        check_resources(job, stage_names)
        if weights:
            build_network(job)  # refuses weights that do not fit
        check_job(job)

        lock_stack = stack.enter_context(ExitStack())
        lock_stack.enter_context(open_run_directory(directory, job.resolved_config))
        try:
            if job.is_finished:
                logger.info(f"The run in {directory} has already finished.")
            else:
                job.inputs.decode_images()
                baseline_size = model.network.architecture.size if model else None
                planner = Planner(
                    _list_unfinished_stages(directory, stage_names), fixed_keys, baseline_size, start_time
                )
                job = _plan_job(job, planner, is_sized=bool(stored_sizes), overrides=overrides)
                save_run_config(directory, job.resolved_config)
            if command in EXPERIMENT_COMMANDS:
                lock_stack.close()
            yield job
        except torch.OutOfMemoryError:
            raise ReidError(
                f"{runtime} ran out of memory. Free some and run the command again, or lower train.batch, "
                "adapt.batch or adapt.source_batch."
            ) from None


def _to_list(data: Sources) -> Sequence[StrPath]:
    return [data] if isinstance(data, str | os.PathLike) else data


def _read_stored_sizes(job: Job) -> dict[str, Any]:
    """Return the sized settings of the run that `job` resumes, or none. Sizing again could give other values."""
    record = read_run_record(job.directory)
    if not record:
        return {}
    stored = flatten_settings(to_dict(load_config(job.directory / CONFIG_FILE)))
    has_same_budget = 0 < job.config.minutes == stored["minutes"]
    if list_artifacts(job.directory) or (has_same_budget and record["inputs"] == job.resolved_config.fingerprints):
        keys = BUDGET_KEYS if stored["minutes"] else STEP_KEYS.values()
        return {key: stored[key] for key in keys}
    return {}


def _list_unfinished_stages(directory: Path, stage_names: list[str]) -> list[str]:
    """Return `stage_names` without those before adaptation whose output is in `directory`."""
    output_files = {"search": POLICY_FILE, "model_search": POLICY_FILE, "train": SOURCE_MODEL_FILE}
    return [name for name in stage_names if not (name in output_files and (directory / output_files[name]).exists())]


def _plan_job(job: Job, planner: Planner, *, is_sized: bool, overrides: Overrides) -> Job:
    """Return `job` fitted to its time budget, if that is still to do, and log its size and expected duration."""
    step_keys = [key for stage_name, key in STEP_KEYS.items() if stage_name in planner.stage_names]
    has_free_steps = any(key not in planner.fixed_keys for key in step_keys)
    if "minutes" in overrides and job.config.minutes and not (is_sized or has_free_steps):
        raise ReidError(f"--minutes has no effect, since the command sets {' and '.join(step_keys)}. Remove one.")
    if job.config.minutes and has_free_steps and not is_sized:
        job, seconds = planner.fit_to_budget(job)
    else:
        seconds = planner.estimate_seconds(job)
    settings = flatten_settings(to_dict(job.config))
    sizes = [f"{key} {settings[key]}" for key in step_keys]
    sizes.append(f"images of {job.config.model.height} x {job.config.model.width}")
    duration = f"about {seconds / 60:.0f} minutes" if seconds >= 90 else f"about {seconds:.0f} s"
    logger.info(f"Running on {job.runtime} for {duration}, with {', '.join(sizes)}.")
    return job


def _fingerprint_command(command: str, model: LoadedModel | None, policy: Policy | None) -> dict[str, str]:
    """Return the command's name and digests of its model and policy. Run directories store these values."""
    fingerprints = {"command": command}
    if model is not None:
        fingerprints["model"] = compute_digest(model.path.read_bytes())
    if policy is not None:
        fingerprints["policy"] = compute_digest(repr(policy).encode())
    return fingerprints


def _resolve_run_weights(config: Config, directory: Path) -> StartingWeights | None:
    """Read the starting weights once, if a stage still needs them. A resumed run must get those that it began with."""
    if list_artifacts(directory, (SOURCE_MODEL_FILE, MODEL_FILE, RESULTS_FILE)):
        return None
    stored_record = read_run_record(directory).get("weights", {}) if list_artifacts(directory) else {}
    if stored_record.get("name") != config.model.weights:
        return resolve_weights(config.model)
    weights = resolve_weights(config.model, stored_record.get("revision"))
    if weights and weights.record["sha256"] != stored_record["sha256"]:
        raise ReidError(
            f"model.weights {config.model.weights} has changed since the run in {directory} began. Restore the file "
            f"with SHA-256 {stored_record['sha256']}, or choose another --out."
        )
    return weights

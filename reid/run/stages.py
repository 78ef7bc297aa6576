"""The three stages of a run: search, train and adapt. Each writes one file, and is skipped if that file exists."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from reid.augment.policy import Policy
from reid.data.store import ImageStore
from reid.methods.adaptation import adapt_norm_statistics
from reid.models.embedding import embed_batches, embed_store
from reid.models.model_file import save_model
from reid.models.network import Network
from reid.run import builders
from reid.run.file_names import (
    CHECKPOINT_FILE,
    HELD_OUT_FILE,
    METRICS_FILE,
    POLICY_FILE,
    SEARCH_HISTORY_FILE,
    TARGET_POLICY_FILE,
    TENSORBOARD_DIRECTORY,
)
from reid.run.held_out import read_held_out_split, write_held_out_split
from reid.run.job import Job
from reid.run.reporting import write_search_figures
from reid.run.results import embed_target, score_during_training
from reid.runtime.distributed import broadcast_object
from reid.runtime.seeds import make_rng, seed_torch
from reid.search.evaluator import PolicyEvaluator
from reid.search.prototypes import build_prototype_evaluator
from reid.search.splits import sample_search_split
from reid.search.transfer import transfer_policy
from reid.training.loop import PeriodicEvaluation, fit_method
from reid.training.method import Method
from reid.training.schedule import Schedule
from reid.utils.logger import logger

CHILD_STAGE_NAME = "child-{}"  # by split number, from 1
DIVERGENCE_CHECK_IMAGE_COUNT = 64


def search_policy(job: Job, model_path: Path | None = None) -> Policy:
    """Return the policy that merges the selected proposals of every search split.

    Child models on the source score the proposals or, if `model_path` is given, that model does so on the target.
    """
    path = job.directory / POLICY_FILE
    if not job.config.search.trials:
        return Policy()
    if not path.exists():
        with _log_duration("Search"):
            search, proposals = builders.build_search(job.config), []
            evaluators = _iter_model_evaluators(job, model_path) if model_path else _iter_child_evaluators(job)
            for split_index, evaluator in enumerate(evaluators):
                proposals += search.search_split(split_index, evaluator, job.directory / SEARCH_HISTORY_FILE)
            policy = Policy(tuple(sub_policy for proposal in proposals for sub_policy in proposal.sub_policies))
            write_search_figures(job, policy)
            policy.save(path)
    _remove_checkpoints(job, CHILD_STAGE_NAME.format("*"))
    return Policy.load(path)


def _iter_child_evaluators(job: Job) -> Iterator[PolicyEvaluator]:
    return (train_policy_evaluator(job, split_index) for split_index in range(job.config.search.splits))


def _iter_model_evaluators(job: Job, model_path: Path) -> Iterator[PolicyEvaluator]:
    """Yield one evaluator per search split, with the target's clusters under the model as identities."""
    settings, seed = job.config.search, job.config.seed
    network = builders.load_adaptation_network(job, model_path)
    with seed_torch(seed, "search statistics", device=job.runtime.device):
        adapt_norm_statistics(network, job.target, job.config.adapt.norm_images, make_rng(seed, "search statistics"))
    features = embed_store(network, job.target)
    pseudo_labels = broadcast_object(builders.build_clustering(job.config)(features, job.target.cameras))
    for split_index in range(settings.splits):
        yield build_prototype_evaluator(
            network,
            job.target,
            features,
            pseudo_labels,
            max_identity_count=settings.identities,
            held_out_count=settings.images,
            margin=settings.margin,
            rng=make_rng(seed, "split", split_index),
        )


def train_policy_evaluator(job: Job, split_index: int) -> PolicyEvaluator:
    """Train the child model of one search split, and return it with that split's held-out images."""
    settings, rng = job.config.search, make_rng(job.config.seed, "split", split_index)
    split = sample_search_split(job.source, job.inputs.target or job.source, settings.identities, settings.images, rng)
    child_model = builders.build_supervised_training(job, split.training_store, Policy())
    schedule = replace(builders.build_source_schedule(job.config), step_count=settings.steps)
    _fit_stage(job, child_model, schedule, CHILD_STAGE_NAME.format(split_index + 1))
    return PolicyEvaluator(
        child_model, split.held_out_images, split.held_out_labels, split.target_images, settings.margin
    )


def train_source_model(job: Job, policy: Policy, output_path: Path, initial_network: Network | None = None) -> None:
    """Train `initial_network`, or else a new network, on the source under `policy`, and save it as `output_path`."""
    if not output_path.exists():
        with _log_duration("Training"):
            method = builders.build_supervised_training(job, job.source, policy, initial_network)
            network = _fit_stage(job, method, builders.build_source_schedule(job.config), "train")
            _save_unless_diverged(network, job.source, output_path)
    _remove_checkpoints(job, "train")


def adapt_model(job: Job, input_path: Path, policy: Policy, output_path: Path) -> None:
    """Adapt the model in `input_path` to the target under `policy`, and save it as `output_path`."""
    if not output_path.exists():
        with _log_duration("Adaptation"):
            job = _exclude_held_out_images(job, input_path)
            network = builders.load_adaptation_network(job, input_path)
            method = builders.build_adaptation(job, network, policy, _get_target_policy(job, network, policy))
            network = _fit_stage(job, method, builders.build_adaptation_schedule(job.config), "adapt")
            _save_unless_diverged(network, job.target, output_path)
    _remove_checkpoints(job, "adapt")


def _exclude_held_out_images(job: Job, starting_model_path: Path) -> Job:
    """Return `job` without the target images on which the verdict will rest."""
    if job.config.adapt.held_out and not (job.directory / HELD_OUT_FILE).exists():
        write_held_out_split(job, embed_target(job, starting_model_path))
    if split := read_held_out_split(job.directory):
        return replace(job, inputs=job.inputs.select_target_images(np.flatnonzero(~split.is_held_out)))
    return job


def should_compile(job: Job, step_count: int) -> bool:
    mode = job.config.compile
    return job.runtime.should_compile(step_count) if mode == "auto" else mode == "always"


def _get_target_policy(job: Job, network: Network, policy: Policy) -> Policy:
    """Return `policy`, with its weights refitted to the target if `adapt.transfer` is on."""
    if not (job.config.adapt.transfer and policy.sub_policies):
        return policy
    path = job.directory / TARGET_POLICY_FILE
    if not path.exists():
        transfer_policy(policy, network, job.target, job.config.seed).save(path)
    return Policy.load(path)


def _fit_stage(job: Job, method: Method, schedule: Schedule, stage_name: str) -> Network:
    interval_steps, evaluation = job.config.evaluate.interval_steps, None
    if interval_steps and stage_name in ("train", "adapt"):  # the search's child models are never scored
        evaluation = PeriodicEvaluation(interval_steps, partial(score_during_training, job))
    return fit_method(
        method,
        schedule,
        job.config.seed,
        stage_name,
        checkpoint_path=job.directory / CHECKPOINT_FILE.format(stage_name),
        metrics_path=job.directory / METRICS_FILE,
        tensorboard_directory=job.directory / TENSORBOARD_DIRECTORY / stage_name,
        evaluation=evaluation,
        compiled=should_compile(job, schedule.step_count),
        checkpoint_seconds=job.config.checkpoint_seconds,
        adjust_schedule=job.adjust_schedule if stage_name == "adapt" else None,
    )


def _save_unless_diverged(network: Network, store: ImageStore, output_path: Path) -> None:
    """The last step can leave weights that are finite but make the features overflow, for which embedding raises."""
    embed_batches(network, [store.get_images(np.arange(min(len(store), DIVERGENCE_CHECK_IMAGE_COUNT)))])
    save_model(network, output_path)


def _remove_checkpoints(job: Job, stage_pattern: str) -> None:
    for path in job.directory.glob(CHECKPOINT_FILE.format(stage_pattern)):
        path.unlink(missing_ok=True)


@contextmanager
def _log_duration(description: str) -> Iterator[None]:
    start_time = time.monotonic()
    yield
    logger.info(f"{description} took {time.monotonic() - start_time:.0f} s.")

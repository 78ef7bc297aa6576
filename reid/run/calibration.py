"""Timing a job's units of work on its own data and device, with networks that are then discarded."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
import torch
from torch.nn import functional as F

from reid.augment.augmenter import Augmenter
from reid.augment.policy import Policy
from reid.config.plugins import METHODS
from reid.data.store import get_inference_batch_size
from reid.models.network import Network
from reid.neighbours.nearest import find_exact_knn
from reid.run import builders
from reid.run.job import Job
from reid.runtime.distributed import broadcast_object
from reid.runtime.seeds import make_rng, seed_torch
from reid.training.method import Method
from reid.training.schedule import Schedule
from reid.training.step import build_optimizer, train_step

RANDOM_LABEL = "calibration"
SIMILARITY_ROW_COUNT, NEIGHBOUR_COUNT = 1024, 20
# Training steps dominate a run, so each kind gets this fraction of the calibration time, and each other unit less.
STEP_TIME_FRACTION, OTHER_TIME_FRACTION = 0.6, 0.1


@dataclass(frozen=True)
class UnitCosts:
    """Seconds per unit of work on one rank. A unit that the job does not need costs 0."""

    source_step: float
    adaptation_step: float
    embedded_image: float  # in the run's precision
    scored_image: float  # in float32
    augmented_image: float
    feature_pair: float  # in a nearest-neighbour search


def measure_unit_costs(job: Job, stage_names: Sequence[str], calibration_seconds: float = 0) -> UnitCosts:
    """Time the units of `stage_names` for about `calibration_seconds`, and each at least once. All ranks agree."""
    config, device, rng = job.config, job.runtime.device, make_rng(0, RANDOM_LABEL)
    step_seconds, other_seconds = STEP_TIME_FRACTION * calibration_seconds, OTHER_TIME_FRACTION * calibration_seconds
    store = job.inputs.target or job.source
    images = store.get_images(np.arange(min(len(store), get_inference_batch_size(device))))
    policy = builders.build_search_space(config).sample_policy(config.search.keep, rng)

    def time_embedding(network: Network) -> float:
        fused_network = network.fuse_for_inference()
        return time_call(lambda: fused_network(images), device, other_seconds) / len(images)

    with seed_torch(0, RANDOM_LABEL, device=device):
        network = builders.build_network(job)
        embedded_image = scored_image = time_embedding(network)
        if job.runtime.bf16 and job.inputs.benchmark:
            scored_image = time_embedding(builders.build_network(job).to_device(device))
        augmenter = Augmenter(policy)
        augmented_image = time_call(lambda: augmenter.apply_policy(images, rng), device, other_seconds) / len(images)
        features = F.normalize(torch.randn(min(len(store), SIMILARITY_ROW_COUNT), network.feature_dim, device=device))
        feature_pair = time_call(lambda: find_exact_knn(features, NEIGHBOUR_COUNT), device, 0) / len(features) ** 2

        source_step = adaptation_step = 0.0
        if {"search", "train"} & set(stage_names):
            supervised = builders.build_supervised_training(job, job.source, policy)
            batches = supervised.begin_round(0, 8, rng).batch_indices
            source_step = _time_step(supervised, builders.build_source_schedule(config), batches, step_seconds)
        if "adapt" in stage_names:
            adaptation_step = _time_adaptation_step(job, network, policy, step_seconds)
    return UnitCosts(source_step, adaptation_step, embedded_image, scored_image, augmented_image, feature_pair)


def time_call(function: Callable[[], object], device: torch.device, min_seconds: float) -> float:
    """Return rank 0's mean seconds per call of `function` over at least `min_seconds`, after one warm-up call."""

    def call_and_synchronize() -> None:
        function()
        torch.zeros(1, device=device).item()

    call_and_synchronize()
    start_time, call_count = time.monotonic(), 0
    while True:
        call_and_synchronize()
        call_count += 1
        if (seconds := broadcast_object(time.monotonic() - start_time)) >= min_seconds:
            return seconds / call_count


def _time_adaptation_step(job: Job, network: Network, policy: Policy, min_seconds: float) -> float:
    """The round's set-up is skipped, since it embeds the whole target. A plugin may need it; a built-in replaces it."""
    if not METHODS.is_builtin(job.config.adapt.method):
        job = job.make_variant("", {"adapt.method": "camera_aware", "adapt.options": {}})
    method, rng = builders.build_adaptation(job, network, policy, policy), make_rng(0, RANDOM_LABEL)
    batches = method.append_source_batches(method.sample_shuffled_round(8, rng), rng).batch_indices
    return _time_step(method, builders.build_adaptation_schedule(job.config), batches, min_seconds)


def _time_step(method: Method, schedule: Schedule, batches: np.ndarray, min_seconds: float) -> float:
    optimizer, batch_iterator, rng = build_optimizer(method, schedule), cycle(batches), make_rng(0, RANDOM_LABEL)

    def run_step() -> None:
        train_step(method.train(), optimizer, method.load_batch(next(batch_iterator), rng))

    return time_call(run_step, method.network.device, min_seconds)

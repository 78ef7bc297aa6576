"""The scores and the verdict of a run, and results.json."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict, cast

from torch import Tensor

from reid.data.store import ImageStore
from reid.evaluation.diagnostics import compute_diagnostics
from reid.evaluation.margins import compare_margins_by_scale, compute_match_margins
from reid.evaluation.ranking import FeatureSet
from reid.evaluation.scores import Evaluator, Scores
from reid.evaluation.verdict import Verdict, assess_adaptation
from reid.methods.adaptation import adapt_norm_statistics
from reid.models.embedding import embed_store
from reid.models.model_file import load_model
from reid.models.network import Network
from reid.run.file_names import MODEL_FILE, REJECTED_MODEL_FILE, RESULTS_FILE
from reid.run.held_out import read_held_out_split
from reid.run.job import Job
from reid.runtime.distributed import broadcast_object
from reid.runtime.seeds import make_rng, seed_torch
from reid.training.metrics import MetricsRow
from reid.utils.files import read_json, write_bytes, write_json

CACHED_TARGET_MODEL_COUNT = 2  # the models before and after adaptation
FALLBACK_SENTENCE = f"{MODEL_FILE} is therefore the starting model. The adapted one is {REJECTED_MODEL_FILE}."


class Results(TypedDict, total=False):
    """The content of results.json. Scores appear where the data has a labelled query and gallery."""

    source_only: Scores
    target_statistics: Scores
    adapted: Scores
    verdict: Verdict
    source_test: Scores
    tests: dict[str, Scores]  # by the name of each --test


def evaluate_adaptation(job: Job, source_model_path: Path, model_path: Path) -> Results:
    """Return the scores of both models if the target has a test split, and the verdict.

    If that is "worse", the adapted model moves to REJECTED_MODEL_FILE, and the source model is copied to `model_path`.
    """
    rejected_path = model_path.with_name(REJECTED_MODEL_FILE)
    adapted_model_path = rejected_path if rejected_path.exists() else model_path  # after an interruption below
    results = Results()
    if job.inputs.benchmark:
        results["source_only"] = score_model(job, source_model_path)
        if job.config.evaluate.target_statistics:
            results["target_statistics"] = score_with_target_statistics(job, source_model_path)
        results["adapted"] = score_model(job, adapted_model_path)
    verdict = results["verdict"] = broadcast_object(compute_verdict(job, source_model_path, adapted_model_path))
    if verdict["outcome"] == "worse":
        write_bytes(rejected_path, adapted_model_path.read_bytes())
        write_bytes(model_path, source_model_path.read_bytes())
        job.target_feature_cache.clear()
        job.test_feature_cache.clear()
        verdict["reasons"].append(FALLBACK_SENTENCE)
    return results


def evaluate_training(job: Job, model_path: Path) -> dict[str, Any]:
    """Return the scores on each source's test split and on each further test set, by their keys in results.json."""
    results: dict[str, Any] = {"source_test": score_model(job, model_path)} if job.inputs.benchmark else {}
    network = load_model(model_path).to_device(job.runtime.device)
    for suffix, benchmark in job.inputs.benchmarks.items():
        if suffix:
            results[f"source_test{suffix}"] = Evaluator()(*benchmark.embed(network))
    if job.inputs.tests:
        results["tests"] = {
            name: Evaluator()(*benchmark.embed(network)) for name, benchmark in job.inputs.tests.items()
        }
    return results


def score_during_training(job: Job, network: Network) -> list[MetricsRow]:
    """Return a row of metrics.jsonl for each test set, from a float32 copy of `network`."""
    network, rows = copy.deepcopy(network).to_device(job.runtime.device), []
    for name, benchmark in job.inputs.benchmarks_by_name.items():
        scores = Evaluator()(*benchmark.embed(network))
        rows.append({"test": name, "mAP": scores["mAP"], "rank1": scores["rank1"]})
    return rows


def score_model(job: Job, model_path: Path) -> Scores:
    return Evaluator()(*embed_benchmark(job, model_path))


def score_with_target_statistics(job: Job, model_path: Path) -> Scores:
    """Score the model in `model_path` with BatchNorm statistics recomputed on the target."""
    assert job.inputs.benchmark is not None
    network = load_model(model_path).to_device(job.runtime.device)
    with seed_torch(job.config.seed, "statistics", device=job.runtime.device):
        adapt_norm_statistics(
            network, job.target, job.config.adapt.norm_images, make_rng(job.config.seed, "statistics")
        )
    return Evaluator()(*job.inputs.benchmark.embed(network))


def embed_benchmark(job: Job, model_path: Path) -> tuple[FeatureSet, FeatureSet]:
    """Return the float32 features of the query and the gallery, through `job.test_feature_cache`."""
    assert job.inputs.benchmark is not None
    if model_path not in job.test_feature_cache:
        job.test_feature_cache.clear()
        job.test_feature_cache[model_path] = job.inputs.benchmark.embed(
            load_model(model_path).to_device(job.runtime.device)
        )
    return job.test_feature_cache[model_path]


def compute_verdict(job: Job, source_model_path: Path, adapted_model_path: Path) -> Verdict:
    """Assess the adaptation on the target's unlabelled images."""
    split, diagnostics, margins = read_held_out_split(job.directory), [], []
    for model_path in (source_model_path, adapted_model_path):
        features = embed_target(job, model_path)
        diagnostics.append(compute_diagnostics(*_load_with_target(job, model_path), features))
        if split:
            margins.append(compute_match_margins(features, job.target.cameras, split))
    return assess_adaptation(diagnostics[0], diagnostics[1], compare_margins_by_scale(*margins) if margins else {})


def embed_target(job: Job, model_path: Path) -> Tensor:
    """Return the unit features of the target's training images, through `job.target_feature_cache`."""
    cache = job.target_feature_cache
    features = cache.pop(model_path) if model_path in cache else embed_store(*_load_with_target(job, model_path))
    cache[model_path] = features
    if len(cache) > CACHED_TARGET_MODEL_COUNT:
        del cache[next(iter(cache))]  # the least recently used
    return features


def _load_with_target(job: Job, model_path: Path) -> tuple[Network, ImageStore]:
    """Return the model, and the target at the model's input size. A starting model's may differ from the run's."""
    network = load_model(model_path).to_device(job.runtime.device, job.runtime.bf16)
    target = job.inputs.with_size(network.architecture.size).target
    assert target is not None
    return network, target


def save_results(directory: Path, results: Mapping[str, Any]) -> None:
    """Write results.json, which marks the run in `directory` as finished."""
    write_json(directory / RESULTS_FILE, results)


def load_results(directory: Path) -> Results:
    return cast(Results, read_json(directory / RESULTS_FILE))

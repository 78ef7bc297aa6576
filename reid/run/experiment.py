"""Running the rows of an ablation or a sweep for several seeds, and adding their scores to its table."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import yaml
from pydantic import JsonValue

from reid.augment.policy import Policy
from reid.config.loading import get_setting, to_dict
from reid.report.ablation_table import AblationRow, SeedResult, merge_rows, summarize_row
from reid.run.file_names import CONFIG_FILE, MODEL_FILE, RESULTS_FILE, SEED_DIRECTORY
from reid.run.job import Job
from reid.run.results import compute_verdict, save_results, score_model, score_with_target_statistics
from reid.run.stages import adapt_model, train_source_model
from reid.run.table_files import read_table, write_table_outputs
from reid.runtime.distributed import broadcast_object
from reid.utils.errors import ReidError
from reid.utils.files import read_json, write_json, write_text
from reid.utils.locks import lock_directory
from reid.utils.logger import logger


@dataclass(frozen=True)
class Row:
    """One model to score. Rows share a source model if their `source_job` has the same directory."""

    name: str
    job: Job  # the row's settings, and the directory of its results
    source_job: Job
    policy: Policy
    model: Literal["source", "source with target statistics", "adapted"]
    settings: dict[str, JsonValue] = field(default_factory=dict)  # that a sweep varies


def check_seed_count(seed_count: int) -> None:
    if seed_count < 1:
        raise ReidError(f"A table needs at least one seed; got --seeds {seed_count}.")


def check_has_benchmark(job: Job) -> None:
    if not job.inputs.benchmark:
        raise ReidError("The table compares scores, so the target needs a labelled query and gallery.")


def run_experiment(
    job: Job, table_name: str, seed_count: int, iter_rows: Callable[[Job], Iterable[Row]]
) -> list[AblationRow]:
    """Run the unfinished rows of `seed_count` seeds from the job's, and return the table with all stored seeds.

    `iter_rows` receives each seed's job. Other processes may run other seeds in the same directory meanwhile.
    """
    new_rows = []
    for seed in range(job.config.seed, job.config.seed + seed_count):
        seed_job = job.make_variant(SEED_DIRECTORY.format(seed), {"seed": seed})
        with lock_directory(seed_job.directory, CONFIG_FILE):
            new_rows += [summarize_row(row.name, row.settings, {seed: _run_row(row)}) for row in iter_rows(seed_job)]
    with lock_directory(job.directory, CONFIG_FILE, blocking=True):
        stored_rows = broadcast_object(read_table(job.directory, table_name))  # only rank 0 holds the lock
        rows = merge_rows([*stored_rows, *new_rows], lambda key: get_setting(job.config, key))
        write_json(job.directory / f"{table_name}.json", rows)
        write_table_outputs(job.directory)
    return rows


def _run_row(row: Row) -> SeedResult:
    directory = row.job.directory
    if not row.job.is_finished:
        logger.info(f"Seed {row.job.config.seed}, row {row.name}, in {directory}")
        write_text(directory / CONFIG_FILE, yaml.safe_dump(to_dict(row.job.config), sort_keys=False))
        save_results(directory, _compute_results(row))
    results = read_json(directory / RESULTS_FILE)
    return SeedResult(results["scores"]["mAP"], results["scores"]["rank1"], results.get("verdict", {}).get("outcome"))


def _compute_results(row: Row) -> dict[str, Any]:
    source_model_path, model_path = row.source_job.directory / MODEL_FILE, row.job.directory / MODEL_FILE
    train_source_model(row.source_job, row.policy, source_model_path)
    if row.model == "source":
        return {"scores": score_model(row.job, source_model_path)}
    if row.model == "source with target statistics":
        return {"scores": score_with_target_statistics(row.job, source_model_path)}
    adapt_model(row.job, source_model_path, row.policy, model_path)
    scores = score_model(row.job, model_path)
    return {"scores": scores, "verdict": compute_verdict(row.job, source_model_path, model_path)}

"""`reid sweep`."""

from functools import partial

from reid.augment.policy import Policy
from reid.augment.ready import read_policy
from reid.config.effects import Plan
from reid.config.loading import Overrides, flatten_settings
from reid.report.ablation_table import AblationRow
from reid.run.experiment import check_has_benchmark, check_seed_count, run_experiment
from reid.run.job import Job
from reid.run.preparation import Sources, open_job
from reid.run.sweep_rows import Grid, check_sweep, iter_sweep_rows, list_stage_runs
from reid.utils.errors import ReidError
from reid.utils.files import StrPath


def sweep(
    source: Sources,
    target: StrPath,
    out: StrPath,
    *,
    vary: Grid,
    seeds: int = 1,
    policy: Policy | StrPath | None = None,
    config: StrPath | None = None,
    overrides: Overrides | None = None,
) -> list[AblationRow]:
    """Score a run for each combination of the values in `vary`, write sweep.csv and its plot, and return the rows.

    Combinations share each stage that their settings do not affect. `policy` replaces the search. A later call adds
    seeds, values or keys to the table.

    >>> rows = sweep("old-site", "benchmark", "runs/sweep-example", vary={"adapt.clusters.k1": [4, 8]})
    >>> [(row["settings"], row["seed_count"]) for row in rows]
    [({'adapt.clusters.k1': 4}, 1), ({'adapt.clusters.k1': 8}, 1)]
    """
    check_seed_count(seeds)
    if repeated_keys := vary.keys() & flatten_settings(overrides or {}).keys():
        raise ReidError(f"The setting {min(repeated_keys)} is both varied and set. Keep one.")
    given_policy = None if policy is None else read_policy(policy)
    stage_names = ["train", "adapt"] if given_policy else ["search", "train", "adapt"]
    has_policy = given_policy is None or bool(given_policy.sub_policies)
    plan = Plan(stage_names, has_source=True, has_target=True, has_policy=has_policy, has_test_split=True)

    def check_job(job: Job) -> None:
        check_has_benchmark(job)
        check_sweep(job, vary, plan)

    with open_job(
        "sweep",
        out,
        config,
        overrides,
        stage_names=seeds * list_stage_runs(vary, stage_names),
        source=source,
        target=target,
        policy=given_policy,
        check_job=check_job,
    ) as job:
        return run_experiment(job, "sweep", seeds, partial(iter_sweep_rows, grid=vary, given_policy=given_policy))

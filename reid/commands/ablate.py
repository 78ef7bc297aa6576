"""`reid ablate`."""

from collections.abc import Sequence
from functools import partial

from reid.augment.ready import read_policy
from reid.config.loading import Overrides
from reid.config.plugins import METHODS, is_plain_resnet
from reid.config.sections import Config
from reid.report.ablation_table import AblationRow
from reid.run.ablation_rows import (
    GENERATED_POLICY_NAMES,
    SOURCE_ROWS,
    TARGET_ROWS,
    iter_component_rows,
    iter_policy_rows,
)
from reid.run.experiment import check_has_benchmark, check_seed_count, run_experiment
from reid.run.job import Job
from reid.run.preparation import Sources, open_job
from reid.utils.errors import ReidError
from reid.utils.files import StrPath


def ablate(
    source: Sources,
    target: StrPath,
    out: StrPath,
    *,
    seeds: int = 1,
    policies: Sequence[StrPath] = (),
    config: StrPath | None = None,
    overrides: Overrides | None = None,
) -> list[AblationRow]:
    """Write the table as ablation.* with its plot, and return its rows. A later call adds seeds or policies.

    With `policies`, each row is instead a source model trained with one of them, in the files policies.*.

    >>> rows = ablate("old-site", "benchmark", "runs/ablate-example", policies=["none", "colour"])
    >>> [(row["name"], row["seed_count"]) for row in rows]
    [('none', 1), ('colour', 1)]
    """
    check_seed_count(seeds)
    policy_by_name = {str(name): None if name in GENERATED_POLICY_NAMES else read_policy(name) for name in policies}
    if policy_by_name:
        stage_names = ["search"] + ["train"] * len(policy_by_name)
    else:
        stage_names = ["search"] + ["train"] * len(SOURCE_ROWS) + ["adapt"] * len(TARGET_ROWS)

    def check_job(job: Job) -> None:
        check_has_benchmark(job)
        if not policies:
            _check_components_are_enabled(job.config)

    with open_job(
        "ablate",
        out,
        config,
        overrides,
        stage_names=seeds * stage_names,
        source=source,
        target=target,
        check_job=check_job,
    ) as job:
        if policies:
            return run_experiment(job, "policies", seeds, partial(iter_policy_rows, policies=policy_by_name))
        return run_experiment(job, "ablation", seeds, iter_component_rows)


def _check_components_are_enabled(config: Config) -> None:
    if (
        not is_plain_resnet(config.model.backbone, config.model.options)
        or config.adapt.method not in METHODS.builtin_names
    ):
        raise ReidError(
            "An ablation turns off IBN and the three invariances, which need a ResNet and a built-in method. "
            "Change model.backbone or adapt.method, or compare policies with --policy."
        )
    has_all_invariances = config.adapt.exemplar and config.adapt.camera and config.adapt.neighbourhood
    if "none" in (config.model.ibn, config.loss.circle) or not has_all_invariances:
        raise ReidError("An ablation turns the parts off itself. Leave IBN, circle loss and the invariances on.")

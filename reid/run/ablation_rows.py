"""The rows of an ablation for one seed. Each row is a variant of the job, with its own directory and results.json."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from reid.augment.policy import Policy
from reid.config.loading import Overrides, load_config
from reid.run.builders import build_search_space
from reid.run.experiment import Row
from reid.run.job import Job
from reid.run.stages import search_policy
from reid.runtime.seeds import make_rng
from reid.utils.files import compute_digest

GENERATED_POLICY_NAMES = ("searched", "controller", "original", "random")
STATISTICS_ROW = "+target BatchNorm statistics"
# Each row's name, and the components of the recipe that are still off in it.
SOURCE_ROWS: dict[str, Overrides] = {
    "baseline": {"model.ibn": "none", "loss.circle": "none"},
    "+policy": {"model.ibn": "none", "loss.circle": "none"},
    "+IBN": {"loss.circle": "none"},
    "+circle": {},
}
TARGET_ROWS: dict[str, Overrides] = {
    "+exemplar": {"adapt.camera": False, "adapt.neighbourhood": False},
    "+camera": {"adapt.neighbourhood": False},
    "+neighbourhood": {},
}


def iter_component_rows(job: Job) -> Iterator[Row]:
    """Each row adds one component to the row above. All share one search, and the last five one source model."""

    def make_row_job(name: str, overrides: Overrides) -> Job:
        last_word = name.removeprefix("+").split()[-1]
        return job.make_variant(last_word, overrides)

    policy = search_policy(job)
    for name, overrides in SOURCE_ROWS.items():
        source_job = make_row_job(name, overrides)
        yield Row(name, source_job, source_job, Policy() if name == "baseline" else policy, "source")
    yield Row(STATISTICS_ROW, make_row_job(STATISTICS_ROW, {}), source_job, policy, "source with target statistics")
    for name, overrides in TARGET_ROWS.items():
        yield Row(name, make_row_job(name, overrides), source_job, policy, "adapted")


def iter_policy_rows(job: Job, policies: Mapping[str, Policy | None]) -> Iterator[Row]:
    """Each row is a source model trained under one of `policies`. None stands for the generated policy of that name."""
    for name, given_policy in policies.items():
        policy = given_policy or _generate_policy(job, name)
        source_job = job.make_variant(f"policy-{compute_digest(repr(policy).encode())}", {})
        yield Row(name, source_job, source_job, policy, "source")


def _generate_policy(job: Job, name: str) -> Policy:
    """Return the recipe's searched policy, one from the other sampler or the paper's objective, or a random one."""
    search = job.config.search
    if name == "searched":
        return search_policy(job)
    if name == "random":
        rng = make_rng(job.config.seed, "random policy")
        return build_search_space(job.config).sample_policy(search.splits * search.keep, rng)
    overrides: dict[str, Any] = {"sampler": "controller"}
    if name == "original":
        paper = load_config("paper").search
        overrides = {
            key: getattr(paper, key) for key in ("objective", "sub_policies", "operations", "spatial", "names")
        }
        overrides["trials"] = max(1, search.trials * search.sub_policies // paper.sub_policies)  # as many views scored
        overrides["keep"] = math.ceil(overrides["trials"] / 10)
    return search_policy(job.make_variant(name, {f"search.{key}": value for key, value in overrides.items()}))

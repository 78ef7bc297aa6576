"""`reid run`, `search`, `train` and `adapt`: the commands that train in a run directory.

`config` is a recipe's name or a YAML file, and `overrides` are settings such as `{"train.steps": 500}`. `minutes` is a
time budget. Calling a function again with the same `out` resumes its run, from the stored settings if `config` is None.
"""

from pathlib import Path

from reid.augment.policy import Policy
from reid.augment.ready import read_policy
from reid.config.loading import Overrides
from reid.models.loading import LoadedModel, resolve_model
from reid.models.model_file import save_model
from reid.run.builders import build_network
from reid.run.file_names import MODEL_FILE, POLICY_FILE, REPORT_FILE, SOURCE_MODEL_FILE
from reid.run.job import Job
from reid.run.preparation import Sources, open_job
from reid.run.reporting import write_report
from reid.run.results import Results, evaluate_adaptation, evaluate_training, load_results, save_results
from reid.run.stages import adapt_model, search_policy, train_source_model
from reid.utils.errors import ReidError
from reid.utils.files import StrPath
from reid.utils.logger import logger

SEARCHED_POLICY = "searched"


def run(
    source: Sources,
    target: StrPath,
    out: StrPath,
    *,
    minutes: float | None = None,
    config: StrPath | None = None,
    overrides: Overrides | None = None,
) -> Results:
    """Search a policy, train on `source`, adapt to `target`, evaluate, and write a report in `out`.

    >>> results = run("old-site", "new-site", "runs/run-example", overrides={"data.target_layout": "camera"})
    >>> results["verdict"]["outcome"] in ("improved", "unclear", "worse")
    True
    """
    stage_names, overrides = ["search", "train", "adapt"], _add_time_budget(overrides, minutes)
    with open_job("run", out, config, overrides, stage_names=stage_names, source=source, target=target) as job:
        source_model_path, model_path = job.directory / SOURCE_MODEL_FILE, job.directory / MODEL_FILE
        if not job.is_finished:
            policy = search_policy(job)
            train_source_model(job, policy, source_model_path)
            adapt_model(job, source_model_path, policy, model_path)
            save_results(job.directory, evaluate_adaptation(job, source_model_path, model_path))
        _write_report_if_missing(job)
        return load_results(job.directory)


def search(
    source: Sources | None = None,
    target: StrPath | None = None,
    *,
    out: StrPath,
    model: StrPath | None = None,
    config: StrPath | None = None,
    overrides: Overrides | None = None,
) -> Policy:
    """Search an augmentation policy on `source`, for the cameras of `target` if it is given.

    With `model` in place of `source`, that model scores the policies on `target`, and nothing is trained.

    >>> policy = search("old-site", out="runs/search-example")
    >>> policy == Policy.load("runs/search-example/policy.json")
    True
    """
    if bool(source) == bool(model) or (model and not target):
        raise ReidError("The search needs either --source, or --model and --target.")
    loaded_model = resolve_model(model) if model else None
    stage_names = ["model_search" if model else "search"]
    with open_job(
        "search", out, config, overrides, stage_names=stage_names, source=source, target=target, model=loaded_model
    ) as job:
        if not job.config.search.trials:
            raise ReidError("search.trials 0 skips the search. Give at least 1.")
        if not job.is_finished:
            search_policy(job, _save_starting_model(job, loaded_model) if model else None)
            save_results(job.directory, {})
        _write_report_if_missing(job)
        return Policy.load(job.directory / POLICY_FILE)


def train(
    source: Sources,
    out: StrPath,
    *,
    model: StrPath | None = None,
    tests: Sources = (),
    policy: Policy | StrPath | None = None,
    minutes: float | None = None,
    config: StrPath | None = None,
    overrides: Overrides | None = None,
) -> Results:
    """Train on `source`, under `policy` if one is given, and score on the test split of each source that has one.

    Training continues from `model` if that is given. The query and gallery of each of `tests` are scored too. `policy`
    may be "searched", for a search that sees only `source`.

    >>> results = train("benchmark", "runs/train-example", policy="colour")
    >>> 0 <= results["source_test"]["mAP"] <= 100
    True
    """
    given_policy, overrides = _read_unless_searched(policy), _add_time_budget(overrides, minutes)
    if model and not given_policy:
        raise ReidError(
            "With --model, train takes a finished policy. Run `reid search` first, and give its policy.json."
        )
    loaded_model = resolve_model(model) if model else None
    with open_job(
        "train",
        out,
        config,
        overrides,
        stage_names=["train"] if given_policy else ["search", "train"],
        source=source,
        tests=tests,
        model=loaded_model,
        policy=given_policy,
    ) as job:
        if not job.is_finished:
            policy = given_policy or search_policy(job)
            _save_policy_if_missing(job, policy)
            size = job.resolved_config.architecture.size
            initial_network = loaded_model.load_for_size(size) if loaded_model else None
            train_source_model(job, policy, job.directory / MODEL_FILE, initial_network)
            save_results(job.directory, evaluate_training(job, job.directory / MODEL_FILE))
        _write_report_if_missing(job)
        return load_results(job.directory)


def adapt(
    target: StrPath,
    out: StrPath,
    *,
    source: Sources | None = None,
    model: StrPath | None = None,
    policy: Policy | StrPath | None = None,
    minutes: float | None = None,
    config: StrPath | None = None,
    overrides: Overrides | None = None,
) -> Results:
    """Adapt `model` to `target`. Without one, train it on `source`; without either, start from `model.weights`.

    `model` is a model file, another tool's checkpoint or a pretrained model's name. `policy` may be "searched", which
    is the default for the last two.

    >>> overrides = {"data.target_layout": "camera"}
    >>> list(adapt("new-site", "runs/adapt-example", model="runs/source/model.safetensors", overrides=overrides))
    ['verdict']
    """
    overrides = _add_time_budget(overrides, minutes)
    loaded_model = resolve_model(model) if model else None
    if policy is None and loaded_model and loaded_model.network.has_imported_head:
        policy = SEARCHED_POLICY
    given_policy = _read_unless_searched(policy)
    trains_on_source = bool(source) and not model
    stage_names = ["train", "adapt"] if trains_on_source else ["adapt"]
    if not given_policy:
        stage_names.insert(0, "search" if trains_on_source else "model_search")
    with open_job(
        "adapt",
        out,
        config,
        overrides,
        stage_names=stage_names,
        source=source,
        target=target,
        model=loaded_model,
        policy=given_policy,
    ) as job:
        source_model_path, model_path = job.directory / SOURCE_MODEL_FILE, job.directory / MODEL_FILE
        if not job.is_finished:
            if not trains_on_source:
                if source and not job.config.adapt.source_batch:
                    logger.warning(
                        "The source's images are not used, since a model is given and adapt.source_batch is 0."
                    )
                _save_starting_model(job, loaded_model)
            policy = given_policy or search_policy(job, None if trains_on_source else source_model_path)
            _save_policy_if_missing(job, policy)
            if trains_on_source:
                train_source_model(job, policy, source_model_path)
            adapt_model(job, source_model_path, policy, model_path)
            save_results(job.directory, evaluate_adaptation(job, source_model_path, model_path))
        _write_report_if_missing(job)
        return load_results(job.directory)


def _read_unless_searched(policy: Policy | StrPath | None) -> Policy | None:
    is_searched = str(policy).lower() == SEARCHED_POLICY and not Path(str(policy)).is_file()
    return None if is_searched else read_policy(policy)


def _add_time_budget(overrides: Overrides | None, minutes: float | None) -> Overrides | None:
    if minutes is None:
        return overrides
    if "minutes" in (overrides or {}):
        raise ReidError("The setting minutes is given twice, as --minutes and as a setting. Keep one.")
    if isinstance(minutes, int | float) and not minutes > 0:
        raise ReidError(f"--minutes must be above 0; got {minutes}.")
    return {**(overrides or {}), "minutes": minutes}


def _save_starting_model(job: Job, model: LoadedModel | None) -> Path:
    """Write `model`, or else the network with the starting weights, into the run directory, and return its path."""
    path = job.directory / SOURCE_MODEL_FILE
    if not path.exists():
        save_model(model.load_for_size(job.resolved_config.architecture.size) if model else build_network(job), path)
    return path


def _save_policy_if_missing(job: Job, policy: Policy) -> None:
    if policy.sub_policies and not (job.directory / POLICY_FILE).exists():
        policy.save(job.directory / POLICY_FILE)


def _write_report_if_missing(job: Job) -> None:
    if not (job.directory / REPORT_FILE).exists():
        write_report(job)

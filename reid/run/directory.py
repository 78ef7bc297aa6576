"""A run directory. It belongs to one command with one set of settings and data, so that it can be resumed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from reid.config.loading import flatten_settings, load_config, to_dict
from reid.config.yaml_loader import read_yaml
from reid.report.display_names import get_baseline_name
from reid.run.file_names import (
    ARTIFACT_PATTERNS,
    CHECKPOINT_FILE,
    CONFIG_FILE,
    METRICS_FILE,
    MODEL_FILE,
    POLICY_FILE,
    RESULTS_FILE,
    SEARCH_HISTORY_FILE,
    SEED_DIRECTORY,
)
from reid.run.resolved_config import ResolvedConfig
from reid.utils.errors import ReidError, format_truncated_list
from reid.utils.files import validate_header, write_text
from reid.utils.locks import lock_directory
from reid.utils.process_group import is_main_process, wait_for_all_ranks

# Prefixes of the settings that may change on resuming. The fingerprints cover what the `data` settings read.
MUTABLE_SETTINGS = (
    *("device", "precision", "compile", "checkpoint_seconds"),
    *("evaluate.interval_steps", "report.pictures", "data."),
)
# Jobs of these commands with different seeds share one run directory, and lock only their seeds' subdirectories.
EXPERIMENT_COMMANDS = ("ablate", "sweep")
# With these, a run that ran out of memory in its first adaptation step keeps its policy and its source model.
MUTABLE_UNTIL_ADAPTATION = ("adapt.batch", "adapt.source_batch", "adapt.norm_group")
ADAPTATION_PATTERNS = (CHECKPOINT_FILE.format("adapt"), MODEL_FILE, RESULTS_FILE, SEED_DIRECTORY.format("*"))


def read_run_record(directory: Path) -> dict[str, Any]:
    """Return the section `run` of the config.yaml in `directory`, or an empty dictionary if there is no such file."""
    path = directory / CONFIG_FILE
    if not path.exists():
        return {}
    try:
        record = read_yaml(path)["run"]
    except (ReidError, KeyError, TypeError):
        raise ReidError(f"{path} was not written by a run, and a run would replace it. Choose another --out.") from None
    validate_header(record, "run", path)
    return record


def read_baseline_name(directory: Path) -> str:
    """Return the name of the row `source_only` of the run in `directory`."""
    return get_baseline_name(
        read_run_record(directory)["inputs"],
        has_policy=(directory / POLICY_FILE).exists(),
        has_searched=(directory / SEARCH_HISTORY_FILE).exists(),
    )


def list_artifacts(directory: Path, patterns: tuple[str, ...] = ARTIFACT_PATTERNS) -> list[str]:
    """Return the names of the files in `directory` that a run would write or resume from."""
    return [path.name for pattern in patterns for path in directory.glob(pattern)]


@contextmanager
def open_run_directory(directory: Path, config: ResolvedConfig) -> Iterator[None]:
    """Lock `directory`, which must be new or hold the run of `config`. A refused new run leaves nothing behind."""
    read_run_record(directory)  # so that no lock file is left beside another program's config.yaml
    with lock_directory(directory, CONFIG_FILE, blocking=config.fingerprints["command"] in EXPERIMENT_COMMANDS):
        wait_for_all_ranks()  # rank 0 creates the directory, and every rank decodes images into temporary files there
        record = read_run_record(directory)
        if not record and (names := list_artifacts(directory) or list_artifacts(directory, (METRICS_FILE,))):
            raise ReidError(
                f"{directory} holds {format_truncated_list(names)} but no {CONFIG_FILE}. Choose another --out."
            )
        if list_artifacts(directory):
            _check_same_run(directory, record["inputs"], config)
        try:
            yield
        except ReidError:
            if not record and not list_artifacts(directory, (*ARTIFACT_PATTERNS, METRICS_FILE)):
                (directory / CONFIG_FILE).unlink(missing_ok=True)
            raise


def save_run_config(directory: Path, config: ResolvedConfig) -> None:
    """Write config.yaml. A run with artifacts keeps its record, apart from the locations of its data.

    A run without any has nothing to lose and starts anew, so that a mistake can be corrected in the same directory.
    """
    is_resumed = bool(list_artifacts(directory))
    if is_resumed and config.fingerprints["command"] in EXPERIMENT_COMMANDS:
        return  # it keeps the seed of its first job
    record = {**read_run_record(directory), **config.locations} if is_resumed else config.to_record()
    write_text(directory / CONFIG_FILE, yaml.safe_dump({"run": record, **to_dict(config.settings)}, sort_keys=False))
    if not is_resumed and is_main_process():
        (directory / METRICS_FILE).unlink(missing_ok=True)


def _check_same_run(directory: Path, stored_fingerprints: dict[str, str], config: ResolvedConfig) -> None:
    # Test splits and tracks that the run did not record have had no effect on its artifacts.
    fingerprints = {
        key: value
        for key, value in config.fingerprints.items()
        if key in stored_fingerprints or not key.startswith(("query", "gallery", "tracks"))
    }
    stored = stored_fingerprints | flatten_settings(to_dict(load_config(directory / CONFIG_FILE)))
    requested = fingerprints | flatten_settings(to_dict(config.settings))
    has_adapted = bool(list_artifacts(directory, ADAPTATION_PATTERNS))
    mutable_prefixes: tuple[str, ...] = MUTABLE_SETTINGS if has_adapted else MUTABLE_SETTINGS + MUTABLE_UNTIL_ADAPTATION
    if config.fingerprints["command"] in EXPERIMENT_COMMANDS:
        mutable_prefixes += ("seed",)
    differences = [
        f"{key} was {stored.get(key, 'not given')} and is now {requested.get(key, 'not given')}"
        for key in stored | requested
        if not key.startswith(mutable_prefixes) and stored.get(key) != requested.get(key)
    ]
    if differences:
        raise ReidError(
            f"{directory} holds another run: {format_truncated_list(differences, 5)}. Choose another --out, or resume "
            "that run with its data, and with no --config and no settings."
        )

"""`reid report`."""

from pathlib import Path
from typing import Any

from reid.config.loading import apply_overrides, load_config
from reid.config.migrations import get_legacy_target_settings
from reid.config.sections import Config
from reid.run.directory import read_run_record
from reid.run.file_names import CONFIG_FILE, REPORT_FILE, RESULTS_FILE, TABLE_NAMES
from reid.run.inputs import read_inputs
from reid.run.job import Job
from reid.run.reporting import write_report, write_report_page, write_report_without_images
from reid.run.resolved_config import resolve_config
from reid.run.table_files import read_table, write_table_outputs
from reid.runtime.device import choose_runtime
from reid.utils.errors import ReidError, WriteError
from reid.utils.files import StrPath
from reid.utils.locks import lock_directory
from reid.utils.logger import logger


def report(out: StrPath, *, pictures: bool | None = None) -> Path:
    """Write the report.html of the finished run in `out` again, and return its path.

    For an ablation or a sweep, also write its tables and plots.
    `pictures` defaults to the run's `report.pictures`. Images of people need the run's data.

    >>> report("runs/new-site").name
    'report.html'
    """
    directory = Path(out)
    record = read_run_record(directory)
    if record and any(read_table(directory, table_name) for table_name in TABLE_NAMES):
        with lock_directory(directory, CONFIG_FILE, blocking=True):
            write_table_outputs(directory)
        return directory / REPORT_FILE
    if not record or not (directory / RESULTS_FILE).exists():
        raise ReidError(f"{directory} holds no finished run. Give the --out of a run, after letting it finish.")
    config = load_config(directory / CONFIG_FILE, {} if pictures is None else {"report.pictures": pictures})
    with lock_directory(directory, CONFIG_FILE):
        if not config.report.pictures:
            write_report_without_images(directory)
        elif job := _try_reopen_job(directory, record, config):
            write_report(job)
        else:
            write_report_page(directory, {}, None)
    return directory / REPORT_FILE


def _try_reopen_job(directory: Path, record: dict[str, Any], config: Config) -> Job | None:
    """Return the run's job, or None with a warning if its data cannot be read as it was."""
    candidate_configs = [config]
    if legacy_settings := get_legacy_target_settings(record):
        candidate_configs.append(apply_overrides(config, legacy_settings))
    errors = []
    for candidate_config in candidate_configs:
        try:
            return _reopen_job(directory, record, candidate_config)
        except WriteError:
            raise
        except ReidError as error:
            errors.append(error)
    logger.warning(f"The images are left out. {errors[-1]}")
    return None


def _reopen_job(directory: Path, record: dict[str, Any], config: Config) -> Job:
    """Read only the data that the report shows: the target or, without one, the source. A search shows both."""
    target, runtime = record.get("target"), choose_runtime(precision=config.precision)
    is_scored = record["inputs"]["command"] != "search"
    sources = [] if target and is_scored else record["sources"]
    inputs = read_inputs(sources, target, config, runtime.device, directory, is_scored=is_scored)
    if any(record["inputs"].get(key, value) != value for key, value in inputs.fingerprints.items()):
        raise ReidError("The data has changed since the run.")
    inputs.decode_images()
    return Job(resolve_config(config, record["inputs"], inputs, runtime, None), directory, inputs, runtime)

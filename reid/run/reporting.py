"""Collecting the data of a run's figures and report. `reid.report` is imported late: matplotlib loads slowly."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from reid.augment.policy import Policy
from reid.config.loading import load_config, to_dict
from reid.models.model_file import load_model
from reid.report.display_names import get_named_scores
from reid.report.model_card import render_model_card
from reid.run import file_names
from reid.run.directory import read_baseline_name, read_run_record
from reid.run.job import Job
from reid.run.results import embed_benchmark, embed_target, load_results
from reid.search.history import TrialHistory
from reid.training.metrics import read_metrics
from reid.utils.files import write_bytes, write_text

if TYPE_CHECKING:
    from reid.report.image_strips import Strip

CONTACT_SHEET_IMAGE_COUNT = 12
FEATURES_CHART_IMAGE_COUNT = 400


def write_search_figures(job: Job, policy: Policy) -> None:
    from reid.report.policy_figures import draw_effects_chart

    effects = TrialHistory.load(job.directory / file_names.SEARCH_HISTORY_FILE).effects
    chart = draw_effects_chart({name: effect._asdict() for name, effect in effects.items()})
    write_bytes(job.directory / file_names.EFFECTS_CHART_FILE, chart)
    if job.config.report.pictures:
        write_bytes(job.directory / file_names.CONTACT_SHEET_FILE, _draw_contact_sheet(job, policy))


def write_report(job: Job) -> None:
    """Write report.html for a finished `job`, with images of people if `report.pictures` is on."""
    directory = job.directory
    _write_features_chart(job)
    if not job.config.report.pictures:
        return write_report_without_images(directory)
    strips_by_heading = _make_image_strips(job) if (directory / file_names.MODEL_FILE).exists() else {}
    contact_sheet = _read_if_exists(directory / file_names.CONTACT_SHEET_FILE)
    if contact_sheet is None and (directory / file_names.POLICY_FILE).exists():
        contact_sheet = _draw_contact_sheet(job, Policy.load(directory / file_names.POLICY_FILE))
    write_report_page(directory, strips_by_heading, contact_sheet)


def write_report_without_images(directory: Path) -> None:
    """Write report.html with no image of a person, and delete the contact sheet, which shows people."""
    write_report_page(directory, {}, None)
    (directory / file_names.CONTACT_SHEET_FILE).unlink(missing_ok=True)


def write_report_page(
    directory: Path, strips_by_heading: dict[str, list["Strip"]], contact_sheet: bytes | None
) -> None:
    """Write the model card and report.html from the files in `directory` and the given images."""
    from reid.report.page import render_report

    record, settings = read_run_record(directory), to_dict(load_config(directory / file_names.CONFIG_FILE))
    results = load_results(directory)
    scores, verdict = get_named_scores(results, read_baseline_name(directory)), results.get("verdict")
    # An existing card is kept, since its owner may have completed it.
    if (directory / file_names.MODEL_FILE).exists() and not (directory / file_names.MODEL_CARD_FILE).exists():
        card = render_model_card(record, settings, scores, verdict)
        write_text(directory / file_names.MODEL_CARD_FILE, card)
    page = render_report(
        name=directory.resolve().name,
        record=record,
        settings=settings,
        scores=scores,
        verdict=verdict,
        metrics=read_metrics(directory / file_names.METRICS_FILE),
        features_chart=_read_if_exists(directory / file_names.FEATURES_CHART_FILE),
        effects_chart=_read_if_exists(directory / file_names.EFFECTS_CHART_FILE),
        contact_sheet=contact_sheet,
        strips_by_heading=strips_by_heading,
    )
    write_text(directory / file_names.REPORT_FILE, page)


def _write_features_chart(job: Job) -> None:
    """Plot a sample of the target under the models before and after adaptation, if it has several cameras."""
    from reid.report.feature_plot import draw_features_chart

    model_paths = _find_model_paths(job.directory)
    if len(model_paths) < 2 or len(job.inputs.target_camera_names) < 2:
        return
    indices = np.unique(np.linspace(0, len(job.target) - 1, FEATURES_CHART_IMAGE_COUNT, dtype=int))
    features_by_title = {title: embed_target(job, path)[indices] for title, path in model_paths.items()}
    chart = draw_features_chart(features_by_title, job.target.cameras[indices], job.inputs.target_camera_names)
    write_bytes(job.directory / file_names.FEATURES_CHART_FILE, chart)


def _find_model_paths(directory: Path) -> dict[str, Path]:
    """Return the starting model, if there is one, and the trained model, by their captions."""
    names = {"Before adaptation": file_names.SOURCE_MODEL_FILE}
    if (directory / file_names.REJECTED_MODEL_FILE).exists():
        names["Rejected model"] = file_names.REJECTED_MODEL_FILE
    else:
        names["Final model"] = file_names.MODEL_FILE
    return {caption: directory / name for caption, name in names.items() if (directory / name).exists()}


def _make_image_strips(job: Job) -> dict[str, list["Strip"]]:
    from reid.report import image_strips

    inputs, device, model_path = job.inputs, job.runtime.device, job.directory / file_names.MODEL_FILE
    strips_by_heading: dict[str, list[Strip]] = {}
    if inputs.benchmark:
        strips_by_heading |= image_strips.make_ranking_strips(*embed_benchmark(job, model_path), inputs.benchmark.paths)
    if inputs.target:
        strips_by_heading["Sample clusters"] = image_strips.make_cluster_strips(
            embed_target(job, model_path), inputs.target
        )
    networks = {
        caption: load_model(path).to_device(device) for caption, path in _find_model_paths(job.directory).items()
    }
    strips_by_heading["Activation maps"] = image_strips.make_activation_strips(networks, inputs.target or job.source)
    return strips_by_heading


def _draw_contact_sheet(job: Job, policy: Policy) -> bytes:
    from reid.report.policy_figures import draw_contact_sheet

    stores = [store for store in (job.inputs.source, job.inputs.target) if store]
    images = [store.get_images(np.arange(CONTACT_SHEET_IMAGE_COUNT) % len(store)) for store in stores]
    return draw_contact_sheet(policy, *images)


def _read_if_exists(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None

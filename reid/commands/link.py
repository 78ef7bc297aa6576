"""`reid link`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypedDict

import numpy as np

from reid.commands.common import check_feature_source
from reid.data.crop_table import CropTable
from reid.data.readers import locate_data, read_dataset
from reid.data.tables import to_csv
from reid.data.validation import validate_dataset
from reid.evaluation.feature_files import read_feature_file
from reid.report.link_page import check_link_report_output, make_link_strips, render_link_report
from reid.retrieval.linking.linker import MIN_RELIABLE_TRACK_COUNT, link_tracks
from reid.retrieval.linking.summary import LinkSummary, summarize_links
from reid.retrieval.linking.tracks import TrackTable
from reid.retrieval.model import Model
from reid.utils.errors import ReidError
from reid.utils.files import StrPath, check_output_file, write_text
from reid.utils.logger import logger
from reid.utils.text import format_count

COLUMNS = ("camera", "track", "id", "confidence")
CROPS_PER_BATCH = 32_768  # bounds the memory for the features of crops

type FeatureGetter = Callable[[slice], np.ndarray]


class TrackIdentity(TypedDict):
    """One row of the table that `link` writes."""

    camera: str
    track: str
    id: int  # from 1
    confidence: float


class LinkResult(TypedDict):
    summary: LinkSummary
    rows: list[TrackIdentity]


def link(
    model: StrPath | None = None,
    data: StrPath | None = None,
    out: StrPath | None = None,
    *,
    features: StrPath | None = None,
    pattern: str | None = None,
    layout: str | None = None,
    pictures: bool = True,
    device: str = "auto",
    precision: str = "float32",
    engine: str = "auto",
) -> LinkResult:
    """Return an identity and a confidence for each track of `data`, without using any identity labels.

    The features are those of `model` on `data`, or those in the file `features`. If `out` is given, the rows are
    written to that CSV file, and a report beside it with the suffix .html, which shows crops if `pictures` is true.
    `layout` and `pattern` read cameras, tracks and times from a directory's paths.

    `device`, `precision` and `engine` are those of `reid.Model`.

    >>> from reid import pipeline
    >>> result = pipeline.link("runs/new-site/model.safetensors", "tracked", layout="camera/track")
    >>> len(result["rows"]) == result["summary"]["tracks"], list(result["rows"][0])
    (True, ['camera', 'track', 'id', 'confidence'])
    """
    check_feature_source(model, data, features, pattern, layout)
    if out is not None:
        inputs = [path for path in (model, data and locate_data(data), features) if path]
        check_output_file(Path(out), ".csv", _is_link_table, inputs)
        check_link_report_output(get_report_path(out), inputs)
    if features:
        crops, get_features = _open_feature_file(Path(features))
    else:
        assert model and data
        crops = _read_tracked_crops(data, pattern, layout)
        get_features = partial(_embed_rows, Model(model, device, precision, engine), crops)

    tracks = TrackTable.from_crops(crops)
    if len(tracks) < MIN_RELIABLE_TRACK_COUNT:
        logger.warning(f"With only {format_count(len(tracks), 'track')}, the links and confidences are unreliable.")
    batches = (slice(start, start + CROPS_PER_BATCH) for start in range(0, len(crops), CROPS_PER_BATCH))
    track_features = tracks.sum_features((rows, get_features(rows)) for rows in batches)
    del get_features  # frees the features of the crops
    links = link_tracks(tracks, track_features)

    summary = summarize_links(tracks, links)
    columns = tracks.cameras, tracks.names, links.identities.tolist(), links.confidences.tolist()
    rows = [
        TrackIdentity(camera=tracks.camera_names[camera], track=str(name), id=identity + 1, confidence=confidence)
        for camera, name, identity, confidence in zip(*columns, strict=True)
    ]
    if out is not None:
        strips = make_link_strips(tracks, links, crops.paths) if pictures else []
        report_text = render_link_report(Path(out).name, summary, strips)
        write_text(Path(out), to_csv([COLUMNS, *(row.values() for row in rows)]))
        write_text(get_report_path(out), report_text)
    return LinkResult(summary=summary, rows=rows)


def get_report_path(out: StrPath) -> Path:
    """Return the path of the report that belongs to the table `out`."""
    return Path(out).with_suffix(".html")


def _is_link_table(path: Path) -> bool:
    header = to_csv([COLUMNS]).encode()
    with path.open("rb") as stream:
        return stream.read(len(header)) == header


def _open_feature_file(path: Path) -> tuple[CropTable, FeatureGetter]:
    embeddings = read_feature_file(path)
    embeddings = embeddings.select_rows(_get_tracked_mask(embeddings.crops, path))
    return embeddings.crops, lambda rows: embeddings.features[rows]


def _read_tracked_crops(data: StrPath, pattern: str | None, layout: str | None) -> CropTable:
    dataset = read_dataset(data, pattern, layout)
    crops = dataset.crops[_get_tracked_mask(dataset.crops, dataset.location)].with_columns(ids="")
    validate_dataset(dataset, crops)
    return crops


def _embed_rows(model: Model, crops: CropTable, rows: slice) -> np.ndarray:
    return model.embed_crops(crops[rows]).features


def _get_tracked_mask(crops: CropTable, location: Path) -> np.ndarray:
    """Return a mask (N,) of the `crops` that have a track. Raise ReidError if none has."""
    has_track = crops.tracks != ""
    if not has_track.any():
        raise ReidError(
            f"{location} has no tracks to link. Use the output of reid extract-crops, a manifest with a column "
            "`track`, or --layout camera/track."
        )
    if not has_track.all():
        logger.warning(f"{location}: {format_count(int((~has_track).sum()), 'image')} without a track left out.")
    return has_track

"""The report of `reid link`: one self-contained HTML file that runs no script."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from reid.data.pixels import ImageError
from reid.report.image_strips import Strip, Tile, make_file_tile
from reid.report.templates import render_template
from reid.retrieval.linking.linker import MIN_RELIABLE_TRACK_COUNT, Links
from reid.retrieval.linking.summary import HIGH_CONFIDENCE, LinkSummary
from reid.retrieval.linking.tracks import TrackTable
from reid.utils.files import StrPath, check_output_file

GENERATOR_TAG = '<meta name="generator" content="reid link">'
HEAD_SIZE = 1024
STRIP_COUNT, TRACK_TILE_COUNT, LINKED_TILE_COUNT = 12, 3, 8
MAX_FLOW_COUNT = 30
MIN_CONFIDENT_FRACTION = 0.5


def check_link_report_output(path: Path, inputs: Iterable[StrPath]) -> None:
    """Raise an error if `path` is one of `inputs`, or exists and is not from `render_link_report`."""
    check_output_file(path, ".html", _is_link_report, inputs)


def _is_link_report(path: Path) -> bool:
    with path.open("rb") as stream:
        return GENERATOR_TAG.encode() in stream.read(HEAD_SIZE)


def render_link_report(table_name: str, summary: LinkSummary, strips: list[Strip]) -> str:
    """Return the HTML for the links in the file `table_name`."""
    return render_template(
        "link_page.html",
        generator_tag=GENERATOR_TAG,
        name=table_name,
        summary=summary,
        has_few_tracks=summary["tracks"] < MIN_RELIABLE_TRACK_COUNT,
        is_confident=summary["confident_tracks"] >= MIN_CONFIDENT_FRACTION * summary["linked_tracks"] > 0,
        high_confidence=HIGH_CONFIDENCE,
        flows=summary["flows"][:MAX_FLOW_COUNT],
        strips=strips,
    )


def make_link_strips(tracks: TrackTable, links: Links, crop_paths: np.ndarray) -> list[Strip]:
    """Return a strip for each of the least confident linked tracks, with at most one for an identity.

    A strip has crops of the track, followed by crops of the other tracks of its identity.
    """
    linked_rows = np.flatnonzero(links.get_linked_mask())
    ascending_rows = linked_rows[np.argsort(links.confidences[linked_rows], kind="stable")]
    _, first_occurrences = np.unique(links.identities[ascending_rows], return_index=True)
    crop_identities = links.identities[tracks.crop_tracks]
    strips = []
    for row in ascending_rows[np.sort(first_occurrences)[:STRIP_COUNT]]:
        is_in_track = tracks.crop_tracks == row
        other_crops = np.flatnonzero((crop_identities == links.identities[row]) & ~is_in_track)
        other_crops = other_crops[np.argsort(tracks.crop_tracks[other_crops], kind="stable")]
        tiles = [
            *_make_tiles(crop_paths[is_in_track], TRACK_TILE_COUNT, "query"),
            *_make_tiles(crop_paths[other_crops], LINKED_TILE_COUNT, ""),
        ]
        track_name = f"{tracks.camera_names[tracks.cameras[row]]}/{tracks.names[row]}"
        caption = f"Track {track_name} as person {links.identities[row] + 1}: confidence {links.confidences[row]:.2f}"
        if tiles:
            strips.append(Strip(caption, tiles))
    return strips


def _make_tiles(paths: np.ndarray, max_count: int, kind: str) -> list[Tile]:
    """Return tiles of up to `max_count` evenly spaced `paths`."""
    tiles = []
    for index in np.linspace(0, len(paths) - 1, min(max_count, len(paths)), dtype=int):
        with suppress(ImageError):  # a features file may outlive its images
            tiles.append(make_file_tile(paths[index], kind))
    return tiles

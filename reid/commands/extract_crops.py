"""`reid extract-crops`."""

import math
import unicodedata
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

from reid.data.crop_table import CropTable
from reid.data.labels import find_label_errors
from reid.data.timestamps import TimeFormatError, parse_times
from reid.data.video.boxes import TrackBoxes
from reid.data.video.crop_directory import VideoRecord, open_crop_directory
from reid.data.video.cutting import cut_crops, list_crop_names
from reid.data.video.decoding import open_video
from reid.data.video.mot import read_mot_file
from reid.data.video.selection import select_boxes
from reid.data.video.ultralytics import read_label_directory
from reid.utils.errors import ReidError, format_value
from reid.utils.file_types import identify_file_type
from reid.utils.files import StrPath
from reid.utils.logger import logger
from reid.utils.text import CONTROL_CHARACTER, format_counts

TIME_DECIMALS = 3


class Extraction(TypedDict):
    """What one call of `extract_crops` did."""

    boxes: int  # in the tracker's output: `crops` plus all of `skipped`
    crops: int
    tracks: int  # that have a crop
    skipped: dict[str, int]  # boxes by reason
    manifest: str
    total_crops: int  # of all videos in the directory
    total_videos: int


def extract_crops(
    video: StrPath,
    tracks: StrPath,
    out: StrPath,
    *,
    camera: str,
    start: str | float | None = None,
    max_per_track: int = 8,
) -> Extraction:
    """Cut the boxes of `tracks` from `video`, and add them to the directory `out` and its manifest.

    `tracks` is a MOT text file or a label directory of Ultralytics. `start` is the time of the first frame, in seconds
    or ISO 8601. By default it is 0, or the end of the earlier videos of `camera`. A track gives at most
    `max_per_track` crops. Extracting a video again for the same camera replaces its crops.

    >>> from reid import pipeline
    >>> result = pipeline.extract_crops("videos/gate.mp4", "videos/gate.txt", "gate-crops", camera="gate")
    >>> result["boxes"] == result["crops"] + sum(result["skipped"].values()), result["total_videos"]
    (True, 1)
    """
    if max_per_track < 2:
        raise ReidError(f"--max-per-track must be at least 2, for the first and last box; got {max_per_track}.")
    video_path, camera, start_seconds = Path(video), _normalize_camera(camera), _parse_start(start)
    if not video_path.is_file():
        raise ReidError(f"There is no video file {video_path}.")
    all_boxes = _read_tracks(Path(tracks), video_path)
    with open_video(video_path) as reader, open_crop_directory(Path(out)) as directory:
        boxes = select_boxes(all_boxes, reader.width, reader.height, max_per_track)
        if not len(boxes):
            raise ReidError(
                f"{boxes.location} has no usable box for frames of {reader.width} x {reader.height} pixels: "
                f"{format_counts(boxes.skipped_counts)}."
            )
        record = directory.plan_video(video_path, camera, start_seconds)
        _check_camera_spelling(camera, directory.videos)
        times = cut_crops(reader, boxes, int(all_boxes.frames.max()), directory.staging_path)
        duration = max(reader.stated_duration, reader.get_time() + reader.frame_interval)
        record = replace(record, end=round(record.start + duration, TIME_DECIMALS))
        crops = CropTable.from_columns(
            list_crop_names(boxes),
            cameras=camera,
            tracks=[f"{record.track_prefix}{track}" for track in boxes.tracks],
            times=(record.start + times).round(TIME_DECIMALS),
        )
        _report_other_videos(record, directory.videos)
        directory.commit_video(record, crops)
    if start is None and record.start:
        logger.info(f"Without --start, the first frame of {video_path} is at {record.start} s.")
    return Extraction(
        boxes=len(boxes) + sum(boxes.skipped_counts.values()),
        crops=len(crops),
        tracks=len(set(crops.tracks)),
        skipped=boxes.skipped_counts,
        manifest=str(directory.manifest_path),
        total_crops=len(directory.crops),
        total_videos=len(directory.videos),
    )


def _read_tracks(path: Path, video_path: Path) -> TrackBoxes:
    if path.is_dir():
        return read_label_directory(path, video_path.stem)
    if path.is_file() and (file_type := identify_file_type(path)):
        raise ReidError(f"{path} is {file_type}. TRACKS, which follows VIDEO, is a MOT text file or a label directory.")
    return read_mot_file(path)


def _normalize_camera(camera: str) -> str:
    """Return `camera` as the manifest reader will read it."""
    name = unicodedata.normalize("NFKC", str(camera)).strip()
    if not name or CONTROL_CHARACTER.search(name):
        raise ReidError(f"--camera must be a name without control characters; got {format_value(camera)}.")
    return name


def _check_camera_spelling(camera: str, videos: list[VideoRecord]) -> None:
    """Refuse a `camera` that the other commands would refuse beside the cameras of `videos`."""
    cameras = [camera, *(video.camera for video in videos)]
    if errors := find_label_errors(CropTable.from_columns([""] * len(cameras), cameras=cameras)):
        raise ReidError(*errors)


def _parse_start(start: str | float | None) -> float | None:
    if start is None:
        return None
    try:
        seconds = float(parse_times([str(start).strip()])[0])
    except TimeFormatError as error:
        raise ReidError(f"--start: {error}") from None
    if math.isnan(seconds):
        raise ReidError("--start is empty. Give a time, or omit the option.")
    return seconds


def _report_other_videos(record: VideoRecord, videos: list[VideoRecord]) -> None:
    """Log the `videos` that `record` replaces, or that suggest a wrong camera or start."""
    for other in videos:
        if other.number == record.number:
            logger.info(f"Replacing the earlier crops of {other.name} for camera {other.camera}.")
        elif other.digest == record.digest:
            logger.warning(f"{record.name} was also extracted for camera {other.camera}, whose crops are kept.")
        elif other.camera == record.camera and max(other.start, record.start) < min(other.end, record.end):
            logger.warning(f"{record.name} overlaps {other.name} in time in camera {other.camera}. Check --start.")

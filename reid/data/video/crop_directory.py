"""The directory that `reid extract-crops` fills: a manifest, a list of videos, and a subdirectory for each video."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from reid.data.crop_table import CropTable
from reid.data.manifest_writer import format_manifest
from reid.data.readers.builder import DatasetBuilder
from reid.data.readers.extracted import MANIFEST_FILE, VIDEO_LIST_FILE
from reid.data.readers.manifest import read_manifest
from reid.utils.errors import ReidError
from reid.utils.files import compute_digest, make_header, read_json, validate_header, write_json, write_text
from reid.utils.locks import lock_directory

STAGING_DIRECTORY = ".reid-staging"
DIGEST_SAMPLE_SIZE = 2**20
MAX_CAMERA_SLUG_LENGTH = 40


@dataclass(frozen=True)
class VideoRecord:
    """One entry of the list of videos."""

    number: int  # from 1, in the order in which the videos were added
    name: str
    digest: str
    camera: str
    track_prefix: str  # keeps the track numbers of a camera's videos distinct
    start: float  # in seconds
    end: float

    @property
    def directory_name(self) -> str:
        """A file name that is unique through `number`, and safe on every system whatever `camera` contains."""
        return f"{self.number:03d}-{re.sub(r'\W', '_', self.camera[:MAX_CAMERA_SLUG_LENGTH])}"


def compute_video_digest(path: Path) -> str:
    """Return a digest of the size, the beginning and the end of the file at `path`."""
    with path.open("rb") as stream:
        head = stream.read(DIGEST_SAMPLE_SIZE)
        size = stream.seek(0, os.SEEK_END)
        stream.seek(max(0, size - DIGEST_SAMPLE_SIZE))
        return compute_digest(str(size).encode() + head + stream.read())


def _read_videos(directory: Path) -> list[VideoRecord]:
    path = directory / VIDEO_LIST_FILE
    if not path.exists():
        _check_absent(directory / MANIFEST_FILE)
        return []
    content = read_json(path)
    validate_header(content, "videos", path)
    try:
        return [
            VideoRecord(**{name: kind(entry[name]) for name, kind in VideoRecord.__annotations__.items()})
            for entry in content["videos"]
        ]
    except (KeyError, TypeError, ValueError):
        raise ReidError(f"{path} is damaged. Restore it, or choose another --out.") from None


def _check_absent(path: Path) -> None:
    if os.path.lexists(path):
        raise ReidError(f"{path} exists and was not written by reid extract-crops. Choose another --out.")


class CropDirectory:
    """The videos and crops in `path`. New crops are written to `staging_path`, and then committed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest_path, self.staging_path = path / MANIFEST_FILE, path / STAGING_DIRECTORY
        self.videos = _read_videos(path)
        self.crops = self._read_crops()

    def _read_crops(self) -> CropTable:
        """Return the rows of the manifest. Refuse content that rewriting it would lose."""
        if not self.manifest_path.exists():
            return CropTable.from_columns([])
        builder = DatasetBuilder(self.manifest_path)
        header = read_manifest(builder, self.manifest_path)
        dataset = builder.build()
        if header.ignored_columns or dataset.skipped:
            raise ReidError(
                f"{self.manifest_path} has added columns or rows that rewriting it would lose ({dataset.describe()}). "
                "Move them to a copy of it, or choose another --out."
            )
        return dataset.crops

    def plan_video(self, video_path: Path, camera: str, start: float | None) -> VideoRecord:
        """Return the record of a new or repeated video, with `end` equal to `start`.

        Without `start`, a repeated video keeps its start, and a new one follows the earlier videos of `camera`.
        """
        digest = compute_video_digest(video_path)
        camera_videos = [video for video in self.videos if video.camera == camera]
        if stored := next((video for video in camera_videos if video.digest == digest), None):
            number, track_prefix, default_start = stored.number, stored.track_prefix, stored.start
        else:
            number = 1 + max((video.number for video in self.videos), default=0)
            track_prefix = f"v{number}-" if camera_videos else ""
            default_start = max((video.end for video in camera_videos), default=0.0)
        start = default_start if start is None else start
        record = VideoRecord(number, video_path.name, digest, camera, track_prefix, start, start)
        if not stored:
            _check_absent(self.path / record.directory_name)
        return record

    def commit_video(self, record: VideoRecord, crops: CropTable) -> None:
        """Move the staged `crops`, whose paths are file names, into the directory, replacing those of that video.

        After an interruption at any point, the manifest names only files that exist.
        """
        directory = (self.path / record.directory_name).resolve()
        crops = crops.with_columns(paths=[f"{directory}{os.sep}{name}" for name in crops.paths])
        is_replaced = np.array([path.rpartition(os.sep)[0] == str(directory) for path in self.crops.paths], dtype=bool)
        stale_paths = set(self.crops.paths[is_replaced]) - set(crops.paths)
        # Identities and splits that the user has added stay with their files.
        row_by_path = {path: row for row, path in enumerate(self.crops.paths) if is_replaced[row]}
        for row, path in enumerate(crops.paths):
            if (stored_row := row_by_path.get(path)) is not None:
                crops.ids[row], crops.splits[row] = self.crops.ids[stored_row], self.crops.splits[stored_row]
        first_row = int(is_replaced.argmax()) if is_replaced.any() else len(self.crops)
        other_crops = self.crops[~is_replaced]
        self.crops = CropTable.concatenate([other_crops[:first_row], crops, other_crops[first_row:]])
        manifest_text = format_manifest(self.crops, self.path)

        self.videos = list(({video.number: video for video in self.videos} | {record.number: record}).values())
        write_json(self.path / VIDEO_LIST_FILE, make_header("videos") | {"videos": list(map(asdict, self.videos))})
        if directory.exists():
            for staged_path in list(self.staging_path.iterdir()):
                staged_path.replace(directory / staged_path.name)
        else:
            self.staging_path.rename(directory)
        write_text(self.manifest_path, manifest_text)
        for path in stale_paths:
            Path(path).unlink(missing_ok=True)


@contextmanager
def open_crop_directory(path: Path) -> Iterator[CropDirectory]:
    """Create and lock the directory `path`, waiting for any other command. Uncommitted crops are removed at the end."""
    _read_videos(path)  # refuses another program's files before a lock file is left beside them
    with lock_directory(path, VIDEO_LIST_FILE, blocking=True):
        directory = CropDirectory(path)
        shutil.rmtree(directory.staging_path, ignore_errors=True)  # left by a killed process
        directory.staging_path.mkdir()
        try:
            yield directory
        finally:
            shutil.rmtree(directory.staging_path, ignore_errors=True)

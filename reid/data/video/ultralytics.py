"""The label directory of Ultralytics: a file `<video>_<frame>.txt` per frame, with `class cx cy w h [score] [id]`."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from reid.data.video.boxes import NO_TRACK, TrackBoxes, is_index
from reid.utils.errors import ReidError, format_truncated_list, format_value
from reid.utils.files import read_text
from reid.utils.logger import logger

LABEL_FILE_NAME = re.compile(r"(?P<video>[^.].*)_(?P<frame>[1-9]\d{0,11})\.txt", re.IGNORECASE)
PERSON_CLASS = 0
MIN_VALUE_COUNT, MAX_VALUE_COUNT = 5, 7
MAX_NORMALIZED_VALUE = 2  # a tracked box may extend past the frame
OTHER_CLASS = f"not of class {PERSON_CLASS} (person)"


def read_label_directory(directory: Path, video_name: str) -> TrackBoxes:
    """Return the boxes of people in `directory` or its subdirectory `labels`, for the video with stem `video_name`."""
    if (directory / "labels").is_dir():
        directory /= "labels"
    frames, records = [], []
    for frame, path in sorted(_list_label_files(directory, video_name).items()):
        for line_number, line in enumerate(read_text(path).split("\n"), 1):
            if line.strip():
                frames.append(frame)
                records.append(_parse_line(line, path, line_number))
    if not records:
        raise ReidError(f"The label files in {directory} are empty.")

    # A line has no id if the tracker had no track in its frame. The longest lines therefore show the format.
    value_count = max(map(len, records))
    tracks = np.array([record[-1] if len(record) == value_count else NO_TRACK for record in records])
    if value_count == MIN_VALUE_COUNT or not is_index(tracks).all():
        raise ReidError(f"The labels in {directory} have no track ids. Write them with `yolo track`, not `predict`.")
    values = np.array([record[:MIN_VALUE_COUNT] for record in records])
    classes, centres, sizes = values[:, 0], values[:, 1:3], values[:, 3:5]
    corners = np.hstack([centres - sizes / 2, centres + sizes / 2])
    boxes = TrackBoxes(directory, np.array(frames), tracks.astype(np.int64), corners, is_normalized=True)
    return boxes.skip_rows(classes != PERSON_CLASS, OTHER_CLASS)


def _list_label_files(directory: Path, video_name: str) -> dict[int, Path]:
    """Return the label files of `video_name` by frame number, or those of the only video that `directory` has."""
    files_by_video: dict[str, dict[int, Path]] = defaultdict(dict)
    for path in directory.iterdir():
        if match := LABEL_FILE_NAME.fullmatch(path.name):
            files_by_video[match["video"]][int(match["frame"])] = path
    if video_name in files_by_video:
        return files_by_video[video_name]
    if not files_by_video:
        raise ReidError(
            f"{directory} has no label files such as {video_name}_1.txt. TRACKS must be a MOT text file, or the "
            "directory that `yolo track save_txt=True` wrote."
        )
    names = format_truncated_list(sorted(files_by_video))
    if len(files_by_video) > 1:
        raise ReidError(f"{directory} has labels for the videos {names}, and none for {video_name}.")
    logger.warning(f"The labels in {directory} are named after {names}, and the video is {video_name}.")
    return next(iter(files_by_video.values()))


def _parse_line(line: str, path: Path, line_number: int) -> list[float]:
    try:
        values = [float(cell) for cell in line.split()]
    except ValueError:
        values = []
    has_normalized_box = all(abs(value) <= MAX_NORMALIZED_VALUE for value in values[1:MIN_VALUE_COUNT])
    if not (MIN_VALUE_COUNT <= len(values) <= MAX_VALUE_COUNT and has_normalized_box):
        raise ReidError(
            f"{path}, line {line_number}: expected `class cx cy w h [score] id` with the box in fractions of the "
            f"frame, as a detection model writes it; got {format_value(line)}."
        )
    return values

"""Cutting of boxes from a video into JPEG files."""

from pathlib import Path

import numpy as np
from PIL import Image

from reid.data.video.boxes import TrackBoxes
from reid.data.video.decoding import VideoReader
from reid.utils.errors import ReidError
from reid.utils.progress import show_progress

JPEG_QUALITY = 95


def list_crop_names(boxes: TrackBoxes) -> list[str]:
    """Return the file name of each of `boxes`: its track and its frame number."""
    return [f"{track}-{frame:06d}.jpg" for track, frame in zip(boxes.tracks, boxes.frames, strict=True)]


def cut_crops(reader: VideoReader, boxes: TrackBoxes, last_frame_number: int, directory: Path) -> np.ndarray:
    """Write a crop of each of `boxes` to `directory`, and return their times (N,) in seconds from the first frame.

    `boxes` are in pixels and sorted by frame. Raise ReidError if the video ends before `last_frame_number`.
    """

    def advance_to(frame_number: int) -> None:
        if not reader.advance_to(frame_number):
            raise ReidError(
                f"{boxes.location} has boxes up to frame {last_frame_number}, and the video ends at frame "
                f"{reader.frame_number}. Check that the tracks are of this video, and that the video is complete."
            )

    names, corners = list_crop_names(boxes), boxes.corners.astype(np.int64).tolist()
    times = np.empty(len(boxes))
    frame_numbers, first_rows, row_counts = np.unique(boxes.frames, return_index=True, return_counts=True)
    frame_groups = list(zip(frame_numbers, first_rows, row_counts, strict=True))
    for frame_number, first_row, row_count in show_progress(frame_groups, "Cutting crops"):
        advance_to(frame_number)
        pixels = reader.get_pixels()
        times[first_row : first_row + row_count] = reader.get_time()
        for row in range(first_row, first_row + row_count):
            left, top, right, bottom = corners[row]
            Image.fromarray(pixels[top:bottom, left:right]).save(directory / names[row], quality=JPEG_QUALITY)
    advance_to(last_frame_number)
    return times

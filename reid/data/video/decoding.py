"""Sequential decoding of a video with PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from reid.utils.errors import ReidError

TEXT_FORMAT_NAME = "tty"  # FFmpeg renders a text file as a video of a terminal
DEFAULT_FRAME_RATE = 25  # FFmpeg's own, for a stream that states none


def import_av() -> Any:
    """Return the module `av`, which is optional."""
    if find_spec("av") is None:
        raise ReidError('Video needs the extra `video`. In the clone of reid, run: pip install ".[video]"')
    import av

    return av


class VideoReader:
    """A cursor on the frames of the first video stream in `container`, which starts at frame 1.

    Frames are counted as they are decoded, as a tracker counts them. Seeking would rely on the stated frame rate.
    """

    def __init__(self, container: Any, path: Path) -> None:
        stream = container.streams.video[0]
        stream.codec_context.thread_type = "AUTO"
        frames = container.decode(stream)
        if (first_frame := next(frames, None)) is None:
            raise ReidError(f"{path} has no frames.")
        self._frames = enumerate(chain([first_frame], frames), 1)
        self.frame_number, self._frame = next(self._frames)
        self._first_frame = first_frame
        self._reformatter = import_av().video.reformatter.VideoReformatter()
        self._quarter_turns = round(first_frame.rotation / 90)
        self.frame_interval = 1 / float(stream.average_rate or stream.guessed_rate or DEFAULT_FRAME_RATE)
        self.stated_duration = (container.duration or 0) / import_av().time_base  # in seconds; 0 is unknown
        stored_size = first_frame.width, first_frame.height
        self.width, self.height = stored_size[::-1] if self._quarter_turns % 2 else stored_size

    def advance_to(self, frame_number: int) -> bool:
        """Decode up to the frame `frame_number`. If the video ends before it, stay on the last and return False."""
        while self.frame_number < frame_number:
            if (numbered_frame := next(self._frames, None)) is None:
                return False
            self.frame_number, self._frame = numbered_frame
        return True

    def get_time(self) -> float:
        """Return the seconds from the first frame to the current one, by their timestamps if they have any."""
        if self._frame.time is None or self._first_frame.time is None:
            return (self.frame_number - 1) * self.frame_interval
        return self._frame.time - self._first_frame.time

    def get_pixels(self) -> np.ndarray:
        """Return the current frame as uint8 RGB (height, width, 3), rotated as a player shows it."""
        frame = self._reformatter.reformat(self._frame, self._first_frame.width, self._first_frame.height, "rgb24")
        return np.rot90(frame.to_ndarray(), self._quarter_turns)


@contextmanager
def open_video(path: Path) -> Iterator[VideoReader]:
    """Yield a reader of the video file at `path`. An error of the decoder becomes a ReidError."""
    av = import_av()
    try:
        # The whitelist keeps a playlist from opening network addresses.
        with av.open(str(path.absolute()), container_options={"protocol_whitelist": "file"}) as container:
            if not container.streams.video or container.format.name == TEXT_FORMAT_NAME:
                raise ReidError(f"{path} is not a video.")
            yield VideoReader(container, path)
    except av.FFmpegError as error:
        raise ReidError(f"{path} is not a video, or is damaged: {error.strerror}.") from None

"""Drawn videos of people who walk past several cameras, with the tracks that a perfect tracker would write."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageDraw

from reid.data.synthetic import HEIGHT, TARGET_CAMERAS, WIDTH, Camera, Person, render_person, sample_person
from reid.data.tables import to_csv
from reid.data.video.decoding import import_av
from reid.runtime.seeds import make_rng
from reid.utils.files import write_text, write_with
from reid.utils.progress import show_progress

CAMERAS = dict(zip(("gate", "hall", "yard"), TARGET_CAMERAS, strict=False))
FRAME_WIDTH, FRAME_HEIGHT, FRAME_RATE = 384, 160, 5
ARRIVAL_INTERVAL_FRAMES, CROSSING_FRAMES, TRANSIT_FRAMES = 10, 20, 40
SINGLE_CAMERA_PERIOD = 6  # every sixth person passes only one camera
IDENTITIES_FILE = "identities.csv"


@dataclass(frozen=True)
class Passage:
    """One person's walk through the view of one camera."""

    identity: int
    person: Person
    first_frame: int
    top: int

    def get_left(self, frame_number: int) -> int | None:
        """Return the left edge of the person's box in frame `frame_number`, or None if the person is not in view."""
        progress = (frame_number - self.first_frame) / (CROSSING_FRAMES - 1)
        return round(progress * (FRAME_WIDTH - WIDTH)) if 0 <= progress <= 1 else None


def generate_videos(directory: Path, person_count: int, seed: int) -> None:
    """Write `<camera>.mp4` and the MOT file `<camera>.txt` for each of CAMERAS, and each track's true identity."""
    identity_rows: list[tuple[object, ...]] = [("camera", "track", "id")]
    for camera_index, (name, camera) in enumerate(show_progress(list(CAMERAS.items()), "Drawing videos")):
        rng = make_rng(seed, "video", camera_index)
        passages = _sample_passages(camera_index, person_count, seed, rng)
        frame_numbers = range(1, max((passage.first_frame for passage in passages), default=0) + CROSSING_FRAMES)
        box_rows = [
            (frame_number, track, left, passage.top, WIDTH, HEIGHT, 1, -1, -1, -1)
            for frame_number in frame_numbers
            for track, passage in enumerate(passages, 1)
            if (left := passage.get_left(frame_number)) is not None
        ]
        write_video(directory / f"{name}.mp4", _render_frames(camera, passages, frame_numbers, rng), FRAME_RATE)
        write_text(directory / f"{name}.txt", to_csv(box_rows))
        identity_rows += [(name, track, passage.identity) for track, passage in enumerate(passages, 1)]
    write_text(directory / IDENTITIES_FILE, to_csv(identity_rows))


def _sample_passages(camera_index: int, person_count: int, seed: int, rng: np.random.Generator) -> list[Passage]:
    """Return the passages of the people who pass the camera `camera_index`, in order of time."""
    passages = []
    for identity in range(1, person_count + 1):
        quotient, remainder = divmod(identity, SINGLE_CAMERA_PERIOD)
        if remainder or quotient % len(CAMERAS) == camera_index:
            first_frame = 1 + (identity - 1) * ARRIVAL_INTERVAL_FRAMES + camera_index * TRANSIT_FRAMES
            person = sample_person(make_rng(seed, "people of the videos", identity))
            top = int(rng.integers(FRAME_HEIGHT - HEIGHT))
            passages.append(Passage(identity, person, first_frame + int(rng.integers(8)), top))
    return passages


def _render_frames(
    camera: Camera, passages: list[Passage], frame_numbers: range, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield the frames of `camera` as uint8 RGB (FRAME_HEIGHT, FRAME_WIDTH, 3)."""
    background = Image.new("RGB", (FRAME_WIDTH, FRAME_HEIGHT), camera.wall_colour)
    ImageDraw.Draw(background).rectangle((0, 0.6 * FRAME_HEIGHT, FRAME_WIDTH, FRAME_HEIGHT), camera.floor_colour)
    channel_responses = (1 - camera.haze) * np.outer(camera.channel_gains, range(256)) + camera.haze * 200
    lookup_table = channel_responses.clip(0, 255).astype(int).ravel().tolist()
    for frame_number in frame_numbers:
        scene = background.copy()
        for passage in passages:
            if (left := passage.get_left(frame_number)) is not None:
                layer = render_person(passage.person, rng)
                scene.paste(layer, (left, passage.top), layer)
        yield np.asarray(scene.point(lookup_table))


def write_video(path: Path, frames: Iterator[np.ndarray], frame_rate: int) -> None:
    """Write `frames`, each uint8 RGB (H, W, 3) with even sides, as an H.264 MP4 file at `path`."""
    av = import_av()

    def encode_frames(file: BinaryIO) -> None:
        with av.open(file, "w", format="mp4") as container:
            stream = container.add_stream("libx264", rate=frame_rate, options={"preset": "veryfast", "threads": "1"})
            for index, pixels in enumerate(frames):
                if index == 0:
                    stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
            container.mux(stream.encode())

    write_with(path, encode_frames)

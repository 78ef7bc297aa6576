"""`reid draw-videos`."""

from pathlib import Path

from reid.data.video.decoding import import_av
from reid.data.video.synthetic import CAMERAS, generate_videos
from reid.utils.errors import ReidError
from reid.utils.files import StrPath

MIN_PERSON_COUNT, MAX_PERSON_COUNT = 2, 1000


def draw_videos(out: StrPath, *, people: int = 60, seed: int = 0) -> list[Path]:
    """Draw `people` who walk past three cameras, into the new or empty directory `out`, and return the videos' paths.

    Beside each video is its MOT text file. `identities.csv` has the true identity of each track.

    >>> from reid import pipeline
    >>> [path.name for path in pipeline.draw_videos("two-people", people=2)]
    ['gate.mp4', 'hall.mp4', 'yard.mp4']
    """
    directory = Path(out)
    if not MIN_PERSON_COUNT <= people <= MAX_PERSON_COUNT:
        raise ReidError(f"--people must be from {MIN_PERSON_COUNT} to {MAX_PERSON_COUNT}; got {people}.")
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise ReidError(f"{directory} exists and is not an empty directory. Choose another --out.")
    import_av()
    generate_videos(directory, people, seed)
    return [directory / f"{camera}.mp4" for camera in CAMERAS]

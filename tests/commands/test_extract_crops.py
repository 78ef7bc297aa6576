import json
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from reid import ReidError, pipeline
from reid.data.readers import read_dataset
from reid.data.video import decoding
from reid.data.video.synthetic import write_video

FRAME_COUNT, FRAME_RATE = 20, 10
TWO_TRACKS = "".join(f"{frame},7,8,8,32,48\n{frame},9,56,8,32,48\n" for frame in (1, 6, 20))


def draw_frame(frame_number, blue=0):
    """Return a frame whose red encodes `frame_number`, and whose right half is green."""
    pixels = np.full((64, 96, 3), (10 * frame_number, 0, blue), dtype=np.uint8)
    pixels[:, 48:, 1] = 200
    return pixels


def list_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, blue in (("a", 0), ("b", 200)):
        write_video(Path(f"{name}.mp4"), (draw_frame(n, blue) for n in range(1, FRAME_COUNT + 1)), FRAME_RATE)
    Path("tracks.txt").write_text(TWO_TRACKS)


def test_extract_crops_cuts_box_from_its_frame_with_its_time(run_cli):
    arguments = "extract-crops a.mp4 tracks.txt --camera gate --out crops --start 1970-01-01T00:01:00 --json"
    status, output, _ = run_cli(*arguments.split())
    assert status == 0 and json.loads(output)["crops"] == 6
    crops = read_dataset("crops").crops
    assert list(crops.tracks) == ["7", "9"] * 3 and set(crops.cameras) == {"gate"}
    assert list(crops.times) == [60, 60, 60.5, 60.5, 61.9, 61.9]
    for path, frame_number, green in zip(crops.paths, [1, 1, 6, 6, 20, 20], [0, 200] * 3, strict=True):
        pixels = np.asarray(Image.open(path))
        assert pixels.shape == (48, 32, 3)
        np.testing.assert_allclose(pixels.mean(axis=(0, 1)), (10 * frame_number, green, 0), atol=4.5)


def test_extract_crops_uses_timestamps_and_rotation_of_video():
    with av.open("phone.mp4", "w") as container:
        stream = container.add_stream("libx264", rate=FRAME_RATE, width=96, height=64)
        stream.set_display_rotation(90)
        for timestamp in (0, 1, 30):
            frame = av.VideoFrame.from_ndarray(draw_frame(1), format="rgb24")
            frame.pts, frame.time_base = timestamp, Fraction(1, FRAME_RATE)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    Path("tracks.txt").write_text("3,1,0,0,64,40\n3,2,0,56,64,40\n")
    pipeline.extract_crops("phone.mp4", "tracks.txt", "crops", camera="gate")
    crops = read_dataset("crops").crops
    assert list(crops.times) == [3, 3]
    # A counterclockwise quarter turn brings the green right half to the top.
    assert [np.asarray(Image.open(path))[..., 1].min() > 150 for path in crops.paths] == [True, False]


def test_extract_crops_adds_videos_with_distinct_tracks_and_times():
    for video, camera in (("a.mp4", "gate"), ("b.mp4", "gate"), ("b.mp4", "hall")):
        result = pipeline.extract_crops(video, "tracks.txt", "crops", camera=camera)
    crops = read_dataset("crops/manifest.csv").crops
    assert (result["total_crops"], result["total_videos"]) == (18, 3)
    assert list(zip(crops.cameras, crops.tracks, crops.times, strict=True))[::6] == [
        ("gate", "7", 0),
        ("gate", "v2-7", 2),
        ("hall", "7", 0),
    ]


def test_extract_crops_replaces_crops_of_repeated_video_and_keeps_user_content():
    for video in ("a.mp4", "b.mp4"):
        pipeline.extract_crops(video, "tracks.txt", "crops", camera="gate")
    manifest = Path("crops/manifest.csv")
    manifest.write_text(manifest.read_text().replace("jpg,,", "jpg,p1,"))
    Image.new("RGB", (8, 8)).save("crops/001-gate/mine.jpg")
    original_files = list_files(Path("crops"))
    pipeline.extract_crops("a.mp4", "tracks.txt", "crops", camera="gate")
    assert list_files(Path("crops")) == original_files

    pipeline.extract_crops("a.mp4", "tracks.txt", "crops", camera="gate", max_per_track=2)
    dataset = read_dataset("crops")
    assert len(dataset.crops) == 10 and set(dataset.crops.ids) == {"p1"}
    assert [Path(path).name for path in dataset.skipped["not in manifest.csv"]] == ["mine.jpg"]


@pytest.mark.parametrize("camera", ["../../outside", "=1+1", 'a,"b"', "<b>入口</b>"])
def test_extract_crops_keeps_camera_name_as_text_inside_directory(camera, tmp_path):
    pipeline.extract_crops("a.mp4", "tracks.txt", "deep/er/crops", camera=camera)
    crops = read_dataset("deep/er/crops").crops
    assert set(crops.cameras) == {camera} and ",=" not in Path("deep/er/crops/manifest.csv").read_text("utf-8")
    assert {path.parent.parent for path in tmp_path.rglob("*.jpg")} == {tmp_path / "deep/er/crops"}


@pytest.mark.parametrize("directory", ["crops", "new/crops"])
@pytest.mark.parametrize(
    ("video", "tracks", "options", "message"),
    [
        ("a.mp4", TWO_TRACKS + "21,7,0,0,1,1", {}, "up to frame 21, and the video ends at frame 20"),
        ("a.mp4", "1,7,0.1,0.1,0.2,0.2\n2,-1,8,8,32,48", {}, "no usable box .* 1 without a track"),
        ("missing.mp4", TWO_TRACKS, {}, "no video file"),
        ("tracks.txt", TWO_TRACKS, {}, "not a video"),
        ("truncated.mp4", TWO_TRACKS, {}, "damaged"),
        ("a.mp4", TWO_TRACKS, {"camera": " "}, "--camera"),
        ("a.mp4", TWO_TRACKS, {"camera": "null"}, "missing value"),
        ("a.mp4", TWO_TRACKS, {"start": "01/02/2026 10:00:00"}, "ambiguous"),
        ("a.mp4", TWO_TRACKS, {"max_per_track": 1}, "at least 2"),
    ],
    ids=range(9),
)
def test_extract_crops_changes_nothing_on_invalid_input(directory, video, tracks, options, message, tmp_path):
    pipeline.extract_crops("a.mp4", "tracks.txt", "crops", camera="gate")
    Path("truncated.mp4").write_bytes(Path("a.mp4").read_bytes()[:300])
    Path("tracks.txt").write_text(tracks)
    original_files = list_files(tmp_path)
    with pytest.raises(ReidError, match=message):
        pipeline.extract_crops(video, "tracks.txt", directory, **{"camera": "gate"} | options)
    assert list_files(tmp_path) == original_files and not Path("new").exists()


@pytest.mark.parametrize("name", ["manifest.csv", "videos.json", "001-gate"])
def test_extract_crops_refuses_to_replace_foreign_file(name):
    Path(name).write_text("{}")
    original_files = list_files(Path())
    with pytest.raises(ReidError, match=name):
        pipeline.extract_crops("a.mp4", "tracks.txt", ".", camera="gate")
    assert list_files(Path()) == original_files


def test_extract_crops_refuses_camera_variant_and_added_column():
    pipeline.extract_crops("a.mp4", "tracks.txt", "crops", camera="gate")
    with pytest.raises(ReidError, match="differ only in spelling"):
        pipeline.extract_crops("b.mp4", "tracks.txt", "crops", camera="Gate")
    manifest = Path("crops/manifest.csv")
    manifest.write_text(manifest.read_text().replace("time", "time,notes"))
    with pytest.raises(ReidError, match="columns ignored: notes"):
        pipeline.extract_crops("b.mp4", "tracks.txt", "crops", camera="hall")


def test_extract_crops_names_extra_if_av_is_missing(monkeypatch):
    monkeypatch.setattr(decoding, "find_spec", lambda name: None)
    with pytest.raises(ReidError, match=r"\[video\]"):
        pipeline.extract_crops("a.mp4", "tracks.txt", "crops", camera="gate")


def test_import_of_extract_crops_does_not_load_torch():
    code = "import sys, reid.commands.extract_crops; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_draw_videos_refuses_directory_with_files():
    with pytest.raises(ReidError, match="not an empty directory"):
        pipeline.draw_videos(".")

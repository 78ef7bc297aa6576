"""The commands and code of the pages on export and on each tracker, run as written."""

import os
import pickle
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from reid import Model, pipeline
from reid.data.pixels import decode_image
from reid.models.model_file import load_model, save_model

ROOT = Path(__file__).parent.parent
MODEL_PATH = "runs/new-site/model.safetensors"
SIZE = 256, 128  # above that of the drawn boxes: OpenCV and Pillow agree in enlarging an image, not in shrinking it

pytestmark = pytest.mark.slow
onnxruntime = pytest.importorskip("onnxruntime", reason="onnxruntime has no build for Python 3.15")


@pytest.fixture
def run_page(make_model, target, run_cli, tmp_path, monkeypatch):
    """Return a function that runs a page's commands, and returns its Python blocks and the last printed settings."""
    monkeypatch.chdir(tmp_path)
    network = load_model(make_model(height=SIZE[0], width=SIZE[1], channels=16))
    for parameter in network.parameters():  # equal untrained weights become one constant, which OpenCV 4 mishandles
        parameter.data += 1e-3 * torch.rand_like(parameter)
    save_model(network, Path(MODEL_PATH))
    shutil.copytree(target / "bounding_box_train", "new-site")

    def run_commands(name):
        page = (ROOT / f"docs/{name}.md").read_text(encoding="utf-8")
        for line in re.findall(r"^\$ reid (.*)", page, re.MULTILINE):
            status, output, errors = run_cli(*shlex.split(line))
            assert status == 0, errors
        settings = output.partition("\n\n")[2]
        assert settings.replace(tmp_path.as_posix(), "/home/me").replace("Size: 256\n", "Size: 1024\n") in page
        return "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), settings

    return run_commands


def assert_features_match(features, rgb_crops, min_cosine):
    """Check that `features` are those of `rgb_crops`, and that the wrong channel order would have failed."""
    model = Model(MODEL_PATH)
    assert (features * model.embed(rgb_crops)).sum(1).min() >= min_cosine
    assert (features * model.embed([crop[:, :, ::-1] for crop in rgb_crops])).sum(1).min() < 0.99


@pytest.mark.parametrize("name", ["ultralytics", "boxmot"])
def test_tracker_computes_features_of_model_on_drawn_video(name, run_page):
    interpreter = os.environ.get("BOXMOT_PYTHON") if name == "boxmot" else sys.executable
    if not interpreter:
        pytest.skip("BOXMOT_PYTHON names no interpreter that has BoxMOT")
    if name == "ultralytics" and not find_spec("ultralytics"):
        pytest.skip("ultralytics is not installed")
    pipeline.draw_videos("videos", people=3)
    subprocess.run([ROOT / interpreter, ROOT / "tests/support/run_tracker.py", name, *run_page(name)], check=True)
    record = pickle.loads(Path("record.pickle").read_bytes())
    assert record["network_calls"] == []
    assert len(record["track_ids"]) == len(set(np.loadtxt("videos/gate.txt", delimiter=",")[:, 1]))
    assert_features_match(np.array(record["features"]), [np.uint8(crop) for crop in record["crops"]], 0.999)


def test_opencv_lines_compute_features_of_model(run_page):
    cv2 = pytest.importorskip("cv2")
    _, settings = run_page("opencv")
    bgr_crops = [cv2.imread(str(path)) for path in sorted(Path("new-site").iterdir())[:5]]
    exec(settings, namespace := {"cv2": cv2, "bgr_crops": bgr_crops})
    assert_features_match(namespace["features"], [crop[:, :, ::-1] for crop in bgr_crops], 0.999)


def test_deepstream_block_describes_input_and_output_of_graph(run_page):
    _, settings = run_page("deepstream")
    assert Path("site.deepstream.yml").read_text(encoding="utf-8") == settings
    block = yaml.safe_load(settings)["ReID"]
    assert (block["inputOrder"], block["colorFormat"], block["keepAspc"]) == (0, 0, 0)  # NCHW, RGB, stretched
    crops = np.stack([decode_image(path, block["inferDims"][1:]) for path in sorted(Path("new-site").iterdir())[:5]])
    images = (block["netScaleFactor"] * (crops - block["offsets"])).transpose(0, 3, 1, 2).astype(np.float32)
    (features,) = onnxruntime.InferenceSession(block["onnxFile"]).run(None, {"images": images})
    assert features.shape == (5, block["reidFeatureSize"])
    assert_features_match(features, crops, 0.9999)

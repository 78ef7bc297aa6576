"""The whole pipeline on a device other than the CPU: a simulated one, and a GPU where there is one."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from run_helpers import SMALL_PAPER_OVERRIDES

from reid import pipeline

SCRIPT_PATH = Path(__file__).parents[1] / "support" / "run_on_device.py"
requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a GPU")


@pytest.fixture
def run_on_device(source, target, make_recipe):
    def run_script(device, base, output_directory):
        command = [
            sys.executable,
            SCRIPT_PATH,
            device,
            source,
            target,
            make_recipe(base, SMALL_PAPER_OVERRIDES),
            output_directory,
        ]
        return json.loads(subprocess.check_output(command))

    return run_script


@pytest.mark.parametrize("base", ["cpu", pytest.param("paper", marks=pytest.mark.slow)])
@pytest.mark.parametrize("device", ["simulated", pytest.param("cuda", marks=requires_gpu)])
@pytest.mark.slow
def test_run_keeps_all_tensors_on_device(run_on_device, device, base, target, tmp_path):
    summary = run_on_device(device, base, tmp_path)
    assert summary["device"] == device and summary["min_cosine"] > 0.999999
    assert summary["is_deterministic_in_job"] and not summary["is_deterministic_after_job"]
    assert summary["mAP"] == pytest.approx(pipeline.evaluate(tmp_path / "model.safetensors", target)["mAP"], abs=0.5)


@requires_gpu
@pytest.mark.parametrize("base", ["cpu", "paper"])
def test_run_writes_identical_weights_on_gpu_when_deterministic(run_on_device, base, tmp_path):
    for name in "ab":
        run_on_device("cuda", base, tmp_path / name)
    assert (tmp_path / "a/model.safetensors").read_bytes() == (tmp_path / "b/model.safetensors").read_bytes()

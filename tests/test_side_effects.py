"""The library must leave the caller's process as it was. Each test needs a new interpreter."""

import json
import subprocess
import sys

import pytest

RUN_SCRIPT = """
import json, logging, os, random, sys
import numpy as np
import torch
import torch._inductor.config  # a first import, which an optimizer triggers, sets torch's own environment variables
from reid import pipeline

def get_global_state():
    return {
        "torch generator": torch.get_rng_state().tolist(),
        "numpy generator": np.random.get_state()[1].tolist(),
        "python generator": random.getstate()[1],
        "deterministic": torch.are_deterministic_algorithms_enabled(),
        "autotuning": torch.backends.cudnn.benchmark,
        "precision": torch.backends.cudnn.conv.fp32_precision,
        "threads": torch.get_num_threads(),
        "gradients": torch.is_grad_enabled(),
        "process group": torch.distributed.is_initialized(),
        "handlers": [len(logging.getLogger(name).handlers) for name in (None, "reid")],
        "environment": [os.environ.get(name) for name in ("THP_MEM_ALLOC_ENABLE", "CUBLAS_WORKSPACE_CONFIG")],
    }

source, target, recipe, directory = sys.argv[1:]
torch.backends.cudnn.benchmark = True
before = get_global_state()
pipeline.run(source, target, directory, config=recipe, overrides={"deterministic": True})
pipeline.evaluate(f"{directory}/model.safetensors", target)
print(json.dumps([name for name, value in get_global_state().items() if value != before[name]]))
"""


def run_python(*arguments):
    return subprocess.run([sys.executable, "-c", *map(str, arguments)], capture_output=True, text=True, check=True)


def test_import_loads_no_third_party_module():
    script = "import sys; loaded = set(sys.modules); import reid; print(*(set(sys.modules) - loaded))"
    packages = {name.partition(".")[0] for name in run_python(script).stdout.split()}
    assert packages - sys.stdlib_module_names == {"reid"}


@pytest.mark.slow
def test_run_changes_no_global_state_and_prints_nothing(source, target, recipe, tmp_path):
    process = run_python(RUN_SCRIPT, source, target, recipe, tmp_path)
    assert json.loads(process.stdout) == []
    assert process.stderr == ""

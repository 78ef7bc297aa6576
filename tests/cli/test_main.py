import json
import os
import subprocess
import sys
from itertools import chain

import pytest

from reid import __version__


def test_import_of_cli_loads_no_numerical_library():
    code = "import sys, reid.cli.main; print({'torch', 'numpy', 'optuna', 'faiss'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_main_chains_search_train_adapt_and_evaluate(run_cli, source, target, tiny_overrides, recipe, tmp_path):
    search_settings = {
        key: value for key, value in tiny_overrides.items() if not key.startswith(("adapt.", "train.steps"))
    }
    setting_arguments = chain(*search_settings.items())
    exit_code, stdout, stderr = run_cli("search", "--source", source, "--out", tmp_path / "search", *setting_arguments)
    assert exit_code == 0 and "policy.json" in stdout and "taking recipe `cpu`" in stderr

    policy = tmp_path / "search/policy.json"
    _, stdout, _ = run_cli(
        "train", "--source", source, "--policy", policy, "--out", tmp_path / "train", "--config", recipe
    )
    assert "mAP" in stdout

    model = tmp_path / "train/model.safetensors"
    _, stdout, _ = run_cli(
        "adapt", "--target", target, "--model", model, "--out", tmp_path / "adapt", "--config", recipe
    )
    assert "Verdict without labels" in stdout

    scores = json.loads(run_cli("evaluate", "--model", model, "--data", target, "--json")[1])
    assert scores == json.loads((tmp_path / "adapt/results.json").read_text())["source_only"]
    assert json.loads(run_cli("inspect", target, "--json")[1])["train"] == {"images": 48, "identities": 6, "cameras": 4}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("inspect nowhere", "no directory or manifest"),
        ("evaluate", "either a model and data"),
        ("evaluate --features nowhere.npz", "Cannot read"),
        ("train --source a --out b train.steps", "pairs"),
        ("train --source a --out b --config fast", "The recipes are"),
        ("train --source a --out b device tpu", "no device"),
        ("run --source a --target b --target c --out d", "--target is given 2 times"),
        ("evaluate --model m --data a --data b", "--data is given 2 times"),
        ("match q --model m --index a --gallery b", "--gallery or --index is given 2 times"),
        ("train --source a --out b train.steps 5 train.steps 6", "train.steps is given twice"),
        ("adapt --target a --out b --layout id data.target_layout camera", "data.target_layout is given twice"),
        ("search --source a --out b --layout id --source-layout camera", "Without --target"),
        ("evaluate --features a.npz --layout id", "no effect on --features"),
        ("match q --model m --index a --csv --json", "not both"),
        pytest.param("demo --out a/b device tpu", "no device", marks=pytest.mark.slow),
        ("demo --out a/b adapt.paper.neighbours 3", "no effect"),
        ("search --source a --out b search.names [Blurr]", "Did you mean 'Blur'"),
        ("train --source a --out b model.backbone resnet51", "model.backbone must be one of 'resnet10'"),
        ("train --source a --out b loss.name triplet", "loss.name must be one of 'none'"),
        ("adapt --target a --out b adapt.method unknown", "adapt.method must be one of 'camera_aware', 'exemplar'"),
    ],
)
def test_main_exits_with_code_2_and_writes_nothing_on_invalid_arguments(
    run_cli, arguments, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    exit_code, stdout, stderr = run_cli(*arguments.split())
    assert (exit_code, stdout) == (2, "") and message in stderr and not any(tmp_path.iterdir())


@pytest.mark.slow
def test_main_writes_identical_weights_for_any_hash_seed(source, target, recipe, tmp_path):
    command = [sys.executable, "-m", "reid", "run", "--source", source, "--target", target, "--config", recipe]
    for seed in "12":
        subprocess.run([*command, "--out", tmp_path / seed], check=True, env=os.environ | {"PYTHONHASHSEED": seed})
    assert (tmp_path / "1/model.safetensors").read_bytes() == (tmp_path / "2/model.safetensors").read_bytes()


def test_main_prints_version_with_version_option(run_cli):
    assert run_cli("--version") == (0, f"reid {__version__}\n", "")


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [("train.steps", "1e10", "must be at most"), ("model.backbone", "vgg", "must be one of")],
)
def test_main_rejects_invalid_setting_without_importing_torch(key, value, message, tmp_path):
    code = (
        "import atexit, sys, reid.cli.main as cli; atexit.register(lambda: print('torch' in sys.modules)); cli.main()"
    )
    arguments = ["train", "--source", "a", "--out", tmp_path / "run", key, value]
    result = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "False\n") and f"{key} {message}" in result.stderr

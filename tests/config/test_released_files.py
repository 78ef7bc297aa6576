"""Files that release 0.2.1 wrote with its own code open in the current package and give the same answers.

The repository holds no weights or features, so the release is extracted from the history and writes them here.
"""

import io
import json
import logging
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from reid import Model, Policy, PolicyTransform, pipeline
from reid.run import settings

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
RELEASE_COMMIT = "b486771"
MODEL_PATH = "finished/camera_aware/model.safetensors"


def run_git(*arguments):
    return subprocess.run(["git", "-C", ROOT, *arguments], capture_output=True, check=False)


@pytest.fixture(scope="module")
def release_directory(tmp_path_factory):
    """The directory in which the release ran tests/support/write_release_files.py."""
    if not shutil.which("git") or run_git("cat-file", "-e", f"{RELEASE_COMMIT}^{{commit}}").returncode:
        pytest.skip(f"commit {RELEASE_COMMIT} is absent: this is a shallow clone or a copy without its history")
    checkout, output_directory = tmp_path_factory.mktemp("release-code"), tmp_path_factory.mktemp("release-files")
    with tarfile.open(fileobj=io.BytesIO(run_git("archive", RELEASE_COMMIT, "reid", "configs").stdout)) as archive:
        archive.extractall(checkout, filter="data")
    process = subprocess.run(
        [sys.executable, ROOT / "tests/support/write_release_files.py"],
        cwd=output_directory,
        env=os.environ | {"PYTHONPATH": str(checkout)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 0, process.stderr
    return output_directory


@pytest.fixture(autouse=True)
def use_release_environment(release_directory, monkeypatch):
    """Use the release's working directory and its one thread, since the thread count changes the rounding."""
    monkeypatch.chdir(release_directory)
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(thread_count)


@pytest.fixture
def expected(release_directory):
    return read_json(release_directory / "answers.json")


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def list_query_paths():
    return sorted(map(str, Path("target/query").iterdir()))


def assert_same_matches(results, expected_results):
    """The release multiplied in faiss and an exact index now uses NumPy, which differ by float32 rounding."""
    assert [result["query"] for result in results] == [result["query"] for result in expected_results]
    for result, expected_result in zip(results, expected_results, strict=True):
        assert result["matches"] == [pytest.approx(match, abs=1e-6) for match in expected_result["matches"]]


def test_released_model_has_same_fingerprint_and_features(expected):
    model = Model(MODEL_PATH, "cpu")
    assert model.fingerprint == expected["fingerprint"]
    np.testing.assert_array_equal(model.embed(list_query_paths()), np.load("query-features.npy"))


def test_released_policy_has_same_repr_and_augments_identically(expected):
    policy, images = Policy.load("finished/camera_aware/policy.json"), np.load("augmented.npz")
    assert policy.sub_policies
    assert repr(policy) == expected["policy_repr"]
    torch.manual_seed(0)
    np.testing.assert_array_equal(PolicyTransform(policy)(torch.from_numpy(images["inputs"])), images["outputs"])


def test_released_feature_file_gives_same_scores(expected):
    assert json.loads(json.dumps(pipeline.evaluate(features="features.npz"))) == expected["scores"]


def test_released_feature_file_gives_same_threshold(expected):
    """The release normalised unit features a second time, so similarities may differ by float32 rounding."""
    result = pipeline.threshold(features="features.npz", rate=0.1)
    assert result == {key: pytest.approx(value, abs=1e-6) for key, value in expected["threshold"].items()}


def test_released_index_gives_same_matches(expected):
    assert_same_matches(pipeline.match(MODEL_PATH, list_query_paths(), "index"), expected["matches"])
    assert_same_matches(pipeline.match(MODEL_PATH, "target", "index", centre_cameras=True), expected["centred_matches"])


def test_index_of_released_feature_file_gives_same_matches(expected, tmp_path):
    pipeline.index(features="features.npz", out=tmp_path / "index")
    assert_same_matches(pipeline.match(MODEL_PATH, list_query_paths(), tmp_path / "index"), expected["matches"])


@pytest.mark.parametrize(
    ("method", "stage_name"), [("camera_aware", "adapt"), ("exemplar", "adapt"), ("camera_aware", "train")]
)
def test_released_run_resumes_without_config_to_identical_weights(method, stage_name, monkeypatch, caplog):
    directory, finished_directory = Path(f"interrupted/{method}-{stage_name}"), Path(f"finished/{method}")
    assert (directory / f"checkpoint-{stage_name}.pt").exists()
    assert not (directory / "model.safetensors").exists()
    monkeypatch.setattr(settings, "_choose_recipe", lambda _: pytest.fail("The run read a recipe."))

    with caplog.at_level(logging.INFO, "reid"):
        results = pipeline.run("source", "target", directory)

    assert f"{stage_name}: resuming at step 20" in caplog.text
    weights, expected_weights = (
        safetensors.torch.load_file(path / "model.safetensors") for path in (directory, finished_directory)
    )
    torch.testing.assert_close(weights, expected_weights, rtol=0, atol=0)
    expected_results = read_json(finished_directory / "results.json")
    assert results["source_only"] == expected_results["source_only"]
    assert results["adapted"] == expected_results["adapted"]
    for key in ("before", "after"):
        assert results["verdict"][key] == expected_results["verdict"][key]


def test_released_run_accepts_its_model_and_policy_digests():
    results = pipeline.adapt(
        "target",
        "finished/given-policy",
        model="finished/camera_aware/source.safetensors",
        policy="finished/camera_aware/policy.json",
    )
    assert results == read_json("finished/given-policy/results.json")

import itertools
import os
import sys
from pathlib import Path
from typing import NamedTuple

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

from reid import pipeline
from reid.cli.main import main
from reid.cli.process import log_to_console
from reid.config.loading import flatten_settings, load_config
from reid.data.store import ImageStore, LabelledStore
from reid.data.synthetic import SOURCE_CAMERAS, TARGET_CAMERAS, generate_domain
from reid.models.architecture import Architecture
from reid.models.embedding import recompute_norm_statistics
from reid.models.model_file import save_model
from reid.models.network import Network

REPOSITORY_DIRECTORY = Path(__file__).resolve().parents[1]
TINY_SETTINGS = {
    "device": "cpu",
    "precision": "float32",
    "model": {"backbone": "resnet10", "channels": 4, "weights": "none", "height": 32, "width": 16},
    "search": {"steps": 2, "trials": 3, "images": 16, "keep": 2, "splits": 1},
    "train": {"steps": 4, "batch": 16},
    "adapt": {"steps": 4, "rounds": 2, "batch": 16},
}


class FinishedRun(NamedTuple):
    directory: Path
    results: pipeline.Results


@pytest.fixture(autouse=True)
def seed_global_generator():
    torch.manual_seed(0)


@pytest.fixture(autouse=True, scope="session")
def attach_console_handler():
    log_to_console()


@pytest.fixture(autouse=True, scope="session")
def export_python_path():
    """If this process imported `reid` from this checkout, make subprocesses do so too, whatever else is installed."""
    with pytest.MonkeyPatch.context() as patch:
        if Path(pipeline.__file__).resolve().parents[1] == REPOSITORY_DIRECTORY:
            patch.setenv("PYTHONPATH", str(REPOSITORY_DIRECTORY), prepend=os.pathsep)
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def tiny_overrides():
    """Overrides that shrink any recipe to a run of about a second."""
    return flatten_settings(TINY_SETTINGS)


@pytest.fixture(scope="session")
def make_tiny_config(tiny_overrides):
    return lambda recipe="demo", **changes: load_config(recipe, tiny_overrides | changes)


@pytest.fixture(scope="session")
def make_recipe(tiny_overrides, tmp_path_factory):
    """Return a function that writes `tiny` as a recipe, which unlike overrides may hold unused settings."""

    def write_recipe(base="cpu", changes=None):
        path = tmp_path_factory.mktemp("recipe") / "tiny.yaml"
        path.write_text(yaml.safe_dump({"base": base, **tiny_overrides, **(changes or {})}))
        return path

    return write_recipe


@pytest.fixture(scope="session")
def recipe(make_recipe):
    return make_recipe()


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    return generate_domain(
        tmp_path_factory.mktemp("data") / "source", SOURCE_CAMERAS, 8, 2, images_per_camera=2, seed=0
    )


@pytest.fixture(scope="session")
def target(tmp_path_factory):
    return generate_domain(
        tmp_path_factory.mktemp("data") / "target", TARGET_CAMERAS, 6, 4, images_per_camera=2, seed=0
    )


@pytest.fixture(scope="session")
def finished_run(source, target, tiny_overrides, tmp_path_factory):
    """The directory and the results of one tiny `pipeline.run`. A test must copy the directory to modify it."""
    directory = tmp_path_factory.mktemp("run")
    return FinishedRun(directory, pipeline.run(source, target, directory, config="cpu", overrides=tiny_overrides))


@pytest.fixture
def make_network():
    def build_network(**changes):
        fields = {"backbone": "resnet10", "channels": 4, "ibn": "a", "last_stride": 1, "last_dilation": 1}
        fields |= {"pooling": "gem", "bands": (0, 0, 2, 1), "neck": True, "projection": 0, "height": 32, "width": 16}
        torch.manual_seed(0)
        return Network(Architecture(**fields | changes)).to_device(torch.device("cpu"))

    return build_network


@pytest.fixture
def make_store():
    def build_store(identity_count=6, images_per_identity=8, camera_count=2, labelled=False, device="cpu"):
        """Return a store in which each identity is a block pattern with uniform noise."""
        rng = np.random.default_rng(1)
        labels = np.arange(identity_count * images_per_identity) // images_per_identity
        patterns = rng.uniform(30, 220, (identity_count, 4, 2, 3)).repeat(8, 1).repeat(8, 2)
        noise = rng.uniform(-25, 25, (len(labels), 32, 16, 3))
        pixels = torch.from_numpy((patterns[labels] + noise).astype(np.uint8))
        arguments = pixels.to(device), np.arange(len(labels)) % camera_count, torch.device(device)
        return LabelledStore(*arguments, labels) if labelled else ImageStore(*arguments)

    return build_store


@pytest.fixture
def make_model(make_network, make_store, tmp_path_factory):
    def write_model(**changes):
        network, path = make_network(**changes), tmp_path_factory.mktemp("model") / "model.safetensors"
        recompute_norm_statistics(network, make_store().iter_batches())
        save_model(network, path)
        return path

    return write_model


@pytest.fixture
def model_path(make_model):
    return make_model()


@pytest.fixture
def write_images(tmp_path):
    """Return a function that writes distinct random images under `tmp_path`, and returns `tmp_path`."""
    seeds = itertools.count()

    def write_random_images(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            pixels = np.random.default_rng(next(seeds)).integers(256, size=(32, 16, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(tmp_path / name)
        return tmp_path

    return write_random_images


@pytest.fixture
def run_cli(monkeypatch, capsys):
    """Return a function that runs the command line in this process, and returns (exit code, stdout, stderr)."""

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["reid", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run_command

"""Backbones, losses and methods from the separate package in tests/plugin_package."""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import load_file, save_file

from reid import Model, ReidError, pipeline
from reid.config.loading import load_config
from reid.models.model_file import load_model
from reid.training import loop

PACKAGE_DIRECTORY = Path(__file__).parent.parent / "plugin_package"
PLUGIN_SETTINGS = {
    "model.backbone": "small_convnet",
    "model.options.width": 12,
    "loss.name": "centre",
    "loss.weight": 0.5,
    "loss.options": {"initial_std": 0.1},
    "adapt.method": "instance",
    "adapt.options.temperature": 0.2,
}


def write_distribution(directory, name, entry_points):
    """Write the metadata that installing a package `name` with `entry_points` would."""
    metadata_directory = directory / f"{name}-1.0.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    lines = [
        line
        for group, targets in entry_points.items()
        for line in (f"[{group}]", *(f"{key} = {target}" for key, target in targets.items()))
    ]
    (metadata_directory / "entry_points.txt").write_text("\n".join(lines))


@pytest.fixture(scope="module", autouse=True)
def site_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    shutil.copytree(PACKAGE_DIRECTORY / "reid_example_plugins", directory / "reid_example_plugins")
    project = tomllib.loads((PACKAGE_DIRECTORY / "pyproject.toml").read_text())["project"]
    write_distribution(directory, "reid_example_plugins", project["entry-points"])
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.syspath_prepend(directory)
        yield directory


@pytest.fixture(scope="module")
def run_directory(site_directory, source, target, recipe, tmp_path_factory):
    directory = tmp_path_factory.mktemp("plugins") / "run"
    pipeline.run(source, target, directory, config=recipe, overrides=PLUGIN_SETTINGS)
    return directory


def test_run_trains_adapts_and_reports_with_plugins(run_directory):
    network = load_model(run_directory / "model.safetensors")
    assert type(network.backbone).__name__ == "SmallConvNet"
    assert network.feature_dim == 4 * 24 + 2 * 48  # the last two entries of model.bands [0, 0, 4, 2]
    rows = [json.loads(line) for line in (run_directory / "metrics.jsonl").read_text().splitlines()]
    last_rows = {row["stage"]: row for row in rows}
    assert last_rows["train"]["loss.centre"] > 0 and last_rows["adapt"]["instance"] > 0
    source_network = load_model(run_directory / "source.safetensors")
    assert not torch.equal(network.backbone.stem[0].weight, source_network.backbone.stem[0].weight)
    assert "Activation maps" in pipeline.report(run_directory).read_text()


def test_config_file_records_plugin_names_and_options(run_directory):
    stored = yaml.safe_load((run_directory / "config.yaml").read_text())
    assert (stored["model"]["backbone"], stored["model"]["options"]) == ("small_convnet", {"width": 12})
    assert (stored["loss"]["name"], stored["loss"]["options"]) == ("centre", {"initial_std": 0.1})
    assert (stored["adapt"]["method"], stored["adapt"]["options"]) == ("instance", {"temperature": 0.2})
    for name in ("config.yaml", "model.safetensors"):
        assert b"reid_example_plugins" not in (run_directory / name).read_bytes()


@pytest.mark.slow
def test_export_matches_plugin_backbone(run_directory, tmp_path):
    pytest.importorskip("onnxruntime", reason="onnxruntime has no build for this version of Python")
    assert min(pipeline.export(run_directory / "model.safetensors", tmp_path / "model.onnx").values()) > 0.9999


def test_interrupted_run_with_plugins_resumes_to_same_weights(
    run_directory, source, target, recipe, tmp_path, monkeypatch
):
    save_checkpoint = loop.save_checkpoint

    def save_and_interrupt(path, *arguments):
        save_checkpoint(path, *arguments)
        if path.name == "checkpoint-adapt.pt":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "save_checkpoint", save_and_interrupt)
        pipeline.run(source, target, tmp_path, config=recipe, overrides=PLUGIN_SETTINGS | {"checkpoint_seconds": 0})
    with pytest.raises(ReidError, match=r"adapt\.options\.temperature was 0\.2 and is now 0\.3"):
        pipeline.run(source, target, tmp_path, overrides={"adapt.options.temperature": 0.3})
    pipeline.run(source, target, tmp_path)
    assert (tmp_path / "model.safetensors").read_bytes() == (run_directory / "model.safetensors").read_bytes()


@pytest.mark.parametrize("method", ["camera_aware", "exemplar"])
def test_builtin_method_adapts_model_with_plugin_backbone(method, run_directory, target, make_recipe, tmp_path):
    recipe = make_recipe(changes={"adapt.method": method, "report.pictures": False})
    pipeline.adapt(target, tmp_path, model=run_directory / "source.safetensors", config=recipe)
    assert load_model(tmp_path / "model.safetensors").architecture.options == {"width": 12}


def test_plugin_backbone_starts_from_state_dict(run_directory, source, make_recipe, tmp_path):
    state = load_model(run_directory / "model.safetensors").backbone.state_dict()
    save_file(state, weights := tmp_path / "weights.safetensors")
    recipe = make_recipe(changes={"model.backbone": "small_convnet", "model.weights": str(weights), "train.rate": 0})
    with pytest.raises(ReidError, match=r"does not fit the backbone small_convnet.*size mismatch"):
        pipeline.train(source, tmp_path / "run", config=recipe)
    pipeline.train(source, tmp_path / "run", config=recipe, overrides={"model.options.width": 12})
    assert torch.equal(load_file(tmp_path / "run/model.safetensors")["backbone.stem.0.weight"], state["stem.0.weight"])


def test_loading_plugin_model_leaves_global_generator_unchanged(run_directory):
    state = torch.get_rng_state()
    features = Model(run_directory / "model.safetensors").embed(np.zeros((32, 16, 3), dtype=np.uint8))
    assert features.shape == (192,) and torch.equal(torch.get_rng_state(), state)


def test_model_file_names_missing_plugin(run_directory, site_directory, monkeypatch):
    monkeypatch.setattr("sys.path", [])
    with pytest.raises(ReidError, match=r"cannot be built.*'small_convnet'.*reid\.backbones"):
        load_model(run_directory / "model.safetensors")


@pytest.mark.parametrize(
    "overrides",
    [
        {"model.options.width": "12", "model.options.sizes": "[1, 2]"},
        {"model.options": "{width: 12, sizes: [1, 2]}"},
        {"model": {"options": {"width": 12, "sizes": [1, 2]}}},
    ],
)
def test_load_config_accepts_each_spelling_of_options(overrides):
    assert load_config("cpu", overrides).model.options == {"width": 12, "sizes": [1, 2]}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model.backbone": "small_convent"}, r"model\.backbone must be one of .*'small_convnet'"),
        ({"loss.name": "triplet"}, r"loss\.name must be one of 'none', 'centre'"),
        ({"model.options.width": 4}, "cannot be built with model.options.*width"),
        ({"loss.weight": 2}, r"loss\.weight has no effect"),
        ({"model.options": 3}, r"model\.options must be a mapping"),
        (PLUGIN_SETTINGS | {"model.ibn": "b"}, r"model\.ibn has no effect"),
        (PLUGIN_SETTINGS | {"adapt.clusters.eps": 0.4}, r"adapt\.clusters\.eps has no effect"),
        (PLUGIN_SETTINGS | {"model.options.depth": 3}, r"model\.options does not fit .*'depth'"),
        (PLUGIN_SETTINGS | {"loss.options": {"scale": 3}}, r"loss\.options does not fit .*'scale'"),
        (PLUGIN_SETTINGS | {"adapt.options.tau": 3}, r"adapt\.options does not fit .*'tau'"),
        (PLUGIN_SETTINGS | {"model.options.stage_count": 1}, r"model\.bands .* more stages than the backbone's 1"),
        (PLUGIN_SETTINGS | {"model.weights": "imagenet"}, r"no ImageNet weights for model\.backbone small_convnet"),
    ],
)
def test_run_refuses_invalid_plugin_setting_before_training(overrides, message, source, target, recipe, tmp_path):
    with pytest.raises(ReidError, match=message):
        pipeline.run(source, target, tmp_path / "run", config=recipe, overrides=overrides)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("name", "target_name", "message"),
    [
        ("small_convnet", "torch.nn:Identity", "provided by reid_example_plugins:SmallConvNet and torch.nn:Identity"),
        ("other", "missing_module:Net", "cannot be imported from missing_module:Net"),
        ("other", "torch.nn:Identity", "must build a reid.Backbone; got Identity"),
    ],
)
def test_train_refuses_faulty_entry_point(name, target_name, message, source, recipe, tmp_path, monkeypatch):
    write_distribution(tmp_path, "faulty", {"reid.backbones": {name: target_name}})
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ReidError, match=message):
        pipeline.train(source, tmp_path / "run", config=recipe, overrides={"model.backbone": name})

import json
from argparse import Namespace
from unittest.mock import Mock

import huggingface_hub
import pytest
import safetensors.torch
import torch
import yaml

from reid import ReidError, pipeline
from reid.models.backbones.resnet import ResNet
from reid.models.model_file import load_model
from reid.run.builders import build_network
from reid.run.preparation import open_job


@pytest.fixture
def weights():
    return ResNet("resnet10", 4, "a", 1, 1).state_dict()


@pytest.fixture
def create_network(source, recipe, tmp_path):
    def create_from_weights(name, **settings):
        overrides = {"model.weights": name} | {f"model.{key}": value for key, value in settings.items()}
        with open_job("train", tmp_path / "run", recipe, overrides, stage_names=["train"], source=source) as job:
            return build_network(job)

    return create_from_weights


@pytest.fixture
def hub_download(weights, tmp_path, monkeypatch):
    """Replace `hf_hub_download` by a mock that serves `weights` and a config.json from its directory `snapshot`."""
    (snapshot := tmp_path / "0123abc").mkdir()
    safetensors.torch.save_file(weights, snapshot / "model.safetensors")
    (snapshot / "config.json").write_text('{"architecture": "resnet10"}')
    download = Mock(side_effect=lambda name, file_name, revision: str(snapshot / file_name), snapshot=snapshot)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return download


@pytest.mark.parametrize(
    "wrap_tensors",
    [
        dict,
        lambda tensors: (
            {f"module.{key}": value for key, value in tensors.items()} | {"module.fc.weight": torch.ones(1)}
        ),
        lambda tensors: {"state_dict": tensors, "optimizer": {"state": {0: {"step": torch.ones(())}}}},
        lambda tensors: {
            "args": Namespace(lr=1),
            "net": {f"module.base.{key}": value for key, value in tensors.items()},
        },
    ],
)
def test_build_network_loads_bare_prefixed_and_nested_weights(wrap_tensors, weights, create_network, tmp_path):
    torch.save(wrap_tensors(weights), tmp_path / "weights.pth")
    torch.testing.assert_close(create_network(tmp_path / "weights.pth").backbone.state_dict(), weights)


@pytest.mark.parametrize("key", ["base.NL_2.0.g.weight", "NL_2.0.g.weight", "base.layer1.0.se.fc1.weight"])
def test_open_job_rejects_weights_with_unsupported_layers(key, weights, create_network, tmp_path):
    torch.save(
        {f"base.{name}": value for name, value in weights.items()} | {key: torch.ones(1)}, tmp_path / "weights.pth"
    )
    with pytest.raises(ReidError, match=f"layers that this ResNet lacks.*{key.removeprefix('base.')}"):
        create_network(tmp_path / "weights.pth")


def test_resolve_weights_rejects_anti_aliased_resnet(weights, hub_download, create_network, tmp_path):
    torch.save(weights, tmp_path / "resnetblur50-84f4748f.pth")
    torch.save({"arch": "resnetblur50", "state_dict": weights}, tmp_path / "best.pth")
    (hub_download.snapshot / "config.json").write_text('{"architecture": "resnetblur50"}')
    for name in (
        "timm/resnetblur50.bt_in1k",
        "owner/renamed",
        tmp_path / "resnetblur50-84f4748f.pth",
        tmp_path / "best.pth",
    ):
        with pytest.raises(ReidError, match="is a resnetblur50"):
            create_network(name)


def test_resolve_weights_reads_input_normalisation(weights, hub_download, create_network, tmp_path):
    timm_config = {"architecture": "resnet10", "pretrained_cfg": {"mean": [0.5] * 3, "std": [0.5] * 3}}
    (hub_download.snapshot / "config.json").write_text(json.dumps(timm_config))
    buffers = dict.fromkeys(["pixel_mean", "pixel_std"], torch.full((1, 3, 1, 1), 127.5))
    torch.save(
        {"model": {f"backbone.{key}": value for key, value in weights.items()} | buffers}, tmp_path / "fastreid.pth"
    )
    for name in ("owner/name", tmp_path / "fastreid.pth"):
        architecture = create_network(name).architecture
        assert architecture.mean == architecture.std == (0.5, 0.5, 0.5)


def test_build_network_loads_every_tensor_of_reid_model_file(make_model, create_network):
    model, settings = make_model(projection=8), {"bands": [0, 0, 2, 1], "projection": 8}
    torch.testing.assert_close(create_network(model, **settings).state_dict(), load_model(model).state_dict())
    for name, value in (("channels", 8), ("bands", [0, 0, 0, 1]), ("projection", 0), ("neck", False), ("ibn", "none")):
        with pytest.raises(ReidError, match=f"model.{name}"):
            create_network(model, **settings | {name: value})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "no ImageNet weights for model.backbone resnet10"),
        ({"backbone": "resnet18"}, "no ImageNet weights for model.channels 4"),
    ],
)
def test_resolve_weights_names_setting_without_imagenet_weights(create_network, settings, message):
    with pytest.raises(ReidError, match=message):
        create_network("imagenet", **settings)


def test_resolve_weights_raises_on_failed_download(create_network):
    with pytest.raises(ReidError, match=r"model\.safetensors.*model\.weights"):
        create_network("owner/absent")


def test_run_downloads_hub_weights_once_and_pins_revision(
    hub_download, weights, source, target, recipe, tmp_path, monkeypatch
):
    def run_pipeline():
        return pipeline.run(source, target, tmp_path / "run", config=recipe, overrides={"model.weights": "owner/name"})

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("reid.commands.run.train_source_model", Mock(side_effect=KeyboardInterrupt))
        run_pipeline()
    assert [call.args[1] for call in hub_download.mock_calls] == ["model.safetensors", "config.json"]
    record = yaml.safe_load((tmp_path / "run/config.yaml").read_text())["run"]["weights"]
    assert record["revision"] == "0123abc" and len(record["sha256"]) == 64

    safetensors.torch.save_file(weights, path := hub_download.snapshot / "model.safetensors", {"changed": "yes"})
    with pytest.raises(ReidError, match="has changed since"):
        run_pipeline()
    assert hub_download.mock_calls[2].kwargs == {"revision": "0123abc"}
    safetensors.torch.save_file(weights, path)
    results = run_pipeline()
    hub_download.side_effect = TimeoutError
    assert run_pipeline() == results

import json

import pytest
import safetensors.torch
import torch

from reid import Model, ReidError
from reid.models.backbones.resnet import ResNet
from reid.models.embedding import embed_batches
from reid.models.model_file import load_model, save_model


@pytest.mark.parametrize(
    "changes", [{}, {"ibn": "b", "last_dilation": 2, "neck": False, "projection": 8, "height": 45}]
)
def test_load_model_restores_saved_architecture_and_features(make_network, changes, tmp_path):
    network = make_network(**changes)
    images = torch.rand(3, 3, *network.architecture.size)
    network(images)
    save_model(network, tmp_path / "model.safetensors")
    loaded_network = load_model(tmp_path / "model.safetensors")
    assert loaded_network.architecture == network.architecture
    torch.testing.assert_close(embed_batches(loaded_network, [images]), embed_batches(network, [images]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": None}, "not a model file"),
        ({"version": 99}, "Upgrade"),
        ({"depth": 3}, "depth is unknown"),
        ({"channels": 10**9}, "channels must be at most"),
        ({"height": 10**6}, "height must be at most"),
        ({"backbone": "resnet101", "channels": 512, "projection": 32_768}, "do not fit"),
        ({"backbone": "uninstalled"}, "model.backbone must be one of"),
        ({"std": [0, 0, 0]}, "std must be above 0"),
    ],
)
def test_model_rejects_invalid_header(model_path, change, message, tmp_path):
    with safetensors.safe_open(model_path, "pt") as file:
        header = json.loads(file.metadata()["reid"])
    section = header if change.keys() <= header.keys() else header["architecture"]
    section.update(change)
    safetensors.torch.save_file(
        safetensors.torch.load_file(model_path), tmp_path / "changed", {"reid": json.dumps(header)}
    )
    with pytest.raises(ReidError, match=message):
        Model(tmp_path / "changed")


def test_model_names_file_type_of_unsupported_file(model_path, tmp_path):
    weights = ResNet("resnet10", 4, "a", 1, 1).state_dict()
    (tmp_path / "a.onnx").write_bytes(b"\x08\x0a\x12\x07pytorch")
    (tmp_path / "partial.safetensors").write_bytes(model_path.read_bytes()[:-9])
    torch.save({"format": "reid-checkpoint", "version": 2, "method": weights}, tmp_path / "checkpoint-train.pt")
    expected_messages = {
        "a.onnx": "an ONNX file",
        "partial.safetensors": "truncated",
        "checkpoint-train.pt": "Resume the run",
    }
    for name, message in expected_messages.items():
        with pytest.raises(ReidError, match=f"{name} .*{message}"):
            Model(tmp_path / name)


@pytest.mark.parametrize(
    ("changes", "version"), [({}, 1), ({"backbone": "osnet_x0_25"}, 2), ({"options": {"gem": True}}, 2)]
)
def test_save_model_writes_version_2_only_where_version_1_cannot_describe_backbone(
    make_network, changes, version, tmp_path
):
    network = make_network(**changes)
    save_model(network, tmp_path / "model.safetensors")
    with safetensors.safe_open(tmp_path / "model.safetensors", "pt") as file:
        header = json.loads(file.metadata()["reid"])
    assert (header["version"], "options" in header["architecture"]) == (version, version == 2)
    assert load_model(tmp_path / "model.safetensors").architecture == network.architecture

from unittest.mock import Mock

import huggingface_hub
import pytest
import safetensors.torch
import torch
from torch import nn

from reid import ReidError, load_network
from reid.training.checkpoint import TrainState, save_checkpoint


def assert_same_weights(first_network, second_network):
    torch.testing.assert_close(first_network.state_dict(), second_network.state_dict(), rtol=0, atol=0)


def test_load_network_gives_gradients_and_feature_maps(model_path):
    network, images = load_network(model_path).train(), torch.rand(4, 3, 64, 32)
    network(images).square().mean().backward()
    assert all(parameter.grad is not None for parameter in network.backbone.parameters())
    expected_shapes = [(4, channels, 64 // stride, 32 // stride) for channels, stride in network.backbone.feature_info]
    assert [maps.shape for maps in network.forward_features(images)] == expected_shapes


@pytest.mark.parametrize("name", ["network", "teacher"])
def test_load_network_takes_teacher_or_else_network_from_checkpoint(name, make_network, tmp_path):
    method, path = nn.ModuleDict({key: make_network() for key in ("network", name)}), tmp_path / "checkpoint.pt"
    method[name].neck.running_mean.fill_(3)
    save_checkpoint(path, method, Mock(state_dict=lambda: {"state": {}}), TrainState())
    assert_same_weights(load_network(path), method[name])

    released_content = {key: value for key, value in torch.load(path).items() if key != "architecture"}
    torch.save(released_content, path)
    with pytest.raises(ReidError, match="Resume the run"):
        load_network(path)


def test_load_network_downloads_only_hub_name_that_is_no_local_path(model_path, tmp_path, monkeypatch):
    download = Mock(return_value=str(model_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.chdir(tmp_path)
    assert_same_weights(load_network("owner/name"), load_network(model_path))
    (tmp_path / "runs").mkdir()
    for name in ("runs/typo", "absent/model.safetensors"):
        with pytest.raises(ReidError, match="no model file"):
            load_network(name)
    download.assert_called_once_with("owner/name", "model.safetensors", revision=None)

    safetensors.torch.save_file({"weight": torch.ones(1)}, model_path)
    with pytest.raises(ReidError, match="holds no model file of reid"):
        load_network("owner/name")

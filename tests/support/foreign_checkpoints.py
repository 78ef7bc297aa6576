"""State dicts with generated values, under the names that other tools give their layers."""

import json
import re

import safetensors.torch
import torch
from torch import nn

from reid.models.backbones.embedding_resnet import EmbeddingResNet
from reid.models.backbones.osnet import OSNet


def randomize_norms(module):
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d | nn.InstanceNorm2d):
            layer.weight.data.uniform_(0.5, 1.5)
            layer.bias.data.normal_(0, 0.2)
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.running_mean.normal_(0, 0.1)
            layer.running_var.uniform_(0.5, 1)
    return module.eval()


def rename(state, replacements):
    for pattern, replacement in replacements.items():
        state = {re.sub(pattern, replacement, key): value for key, value in state.items()}
    return state


def make_osnet_state(name="osnet_x0_25", identity_count=5):
    state = randomize_norms(OSNet(name)).state_dict()
    if "ain" in name:
        streams = {rf"conv2{letter}\.": f"conv2.{index}.layers." for index, letter in enumerate("bcd", 1)}
        state = rename(state, {r"^conv(\d)\.2\.": r"pool\1.", r"conv2a\.": "conv2.0.layers.0.", **streams})
    return state | {
        "classifier.weight": torch.zeros(identity_count, 512),
        "classifier.bias": torch.zeros(identity_count),
    }


def make_resnet_state(ibn="none", **options):
    return randomize_norms(EmbeddingResNet("resnet10", 4, ibn, 1, 1, **options)).state_dict()


def make_fastreid_state(**options):
    replacements = {"^": "backbone.", r"^backbone\.fc\.1": "heads.bottleneck.0", ".*gem_power": "heads.pool_layer.p"}
    return rename(make_resnet_state("a", norm=True, **options), replacements) | {"heads.weight": torch.zeros(5, 32)}


def make_transreid_state(size=(256, 128), **options):
    from reid.models.backbones.vit import build_vit

    state = rename(build_vit(size, dim=64, depth=2, **options).state_dict(), {r"^model\.": "base."})
    training_layers = {"bottleneck": nn.BatchNorm1d(64), "classifier": nn.Linear(64, 5), "base.fc": nn.Linear(64, 9)}
    for name, layer in training_layers.items():
        state |= layer.state_dict(prefix=f"{name}.")
    return state


def save_timm_model(directory, name):
    """Write timm's `name` as its hub repository holds it, and return the path of the weights and the model."""
    import timm

    model = randomize_norms(timm.create_model(name, num_classes=7))
    safetensors.torch.save_file(model.state_dict(), directory / "model.safetensors")
    pretrained_config = {"mean": [0.4, 0.5, 0.6], "std": [0.2, 0.3, 0.4], "tag": "test_in1k", "license": "mit"}
    (directory / "config.json").write_text(json.dumps({"architecture": name, "pretrained_cfg": pretrained_config}))
    return directory / "model.safetensors", model

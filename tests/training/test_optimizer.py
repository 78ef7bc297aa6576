from dataclasses import replace

import pytest
import torch
from torch import nn

from reid.training.schedule import Schedule
from reid.training.step import build_optimizer

SCHEDULE = Schedule(
    10, 1, "adamw", 1.0, head_rate_factor=3, weight_decay=0.1, warmup_fraction=0, decay="cosine", layer_decay=0.5
)


def test_adamw_decays_rates_by_layer_and_only_weight_matrices(make_network):
    method = nn.ModuleDict({"network": make_network(backbone="vit", options={"dim": 64, "depth": 2}, bands=(1,))})
    optimizer = build_optimizer(method, SCHEDULE)
    groups = {parameter: group for group in optimizer.param_groups for parameter in group["params"]}
    settings = {
        name.removeprefix("backbone.model."): (groups[parameter]["peak_lr"], groups[parameter]["weight_decay"])
        for name, parameter in method.network.named_parameters()
        if parameter in groups
    }
    assert settings["neck.weight"] == (3, 0)
    assert settings["blocks.1.mlp.fc1.weight"] == (1, 0.1) and settings["blocks.1.mlp.fc1.bias"] == (1, 0)
    assert settings["blocks.0.attn.qkv.weight"] == (0.5, 0.1)
    assert settings["pos_embed"] == settings["cls_token"] == (0.25, 0)
    assert "patch_embed.proj.weight" not in settings

    weight = method.network.backbone.model.blocks[1].mlp.fc1.weight
    weight.grad, initial_weight = torch.zeros_like(weight), weight.detach().clone()
    groups[weight]["lr"].fill_(0.5)
    optimizer.step()
    torch.testing.assert_close(weight, initial_weight * (1 - 0.5 * 0.1))  # the decay is decoupled


@pytest.mark.parametrize("name", ["adam", "sgd"])
def test_parameters_keep_the_order_that_checkpoints_store(name, make_network):
    method = nn.ModuleDict({"classifier": nn.Linear(2, 2), "network": make_network()})
    optimizer = build_optimizer(method, replace(SCHEDULE, optimizer=name, layer_decay=1))
    expected = [*method.network.backbone.parameters(), *method.classifier.parameters(), method.network.neck.weight]
    assert [id(parameter) for group in optimizer.param_groups for parameter in group["params"]] == list(
        map(id, expected)
    )
    assert {group["weight_decay"] for group in optimizer.param_groups} == {0.1}

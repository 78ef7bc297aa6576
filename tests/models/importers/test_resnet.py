import pytest
import torch

from reid.models.backbones.resnet import ResNet
from reid.models.importers.resnet import load_backbone
from reid.utils.errors import ReidError


def test_load_backbone_converts_plain_weights_to_ibn_a_and_ibn_b():
    initial_weights = ResNet("resnet18", 4, "none", 1, 1).state_dict()
    plain_weights = {key: torch.rand_like(value.float()) for key, value in initial_weights.items()}
    ibn_a, ibn_b = (ResNet("resnet18", 4, ibn, 1, 1) for ibn in "ab")
    load_backbone(ibn_a, plain_weights)
    load_backbone(ibn_b, plain_weights)
    ibn_layer = ibn_a.layer2[1].bn1
    assert torch.equal(torch.cat([ibn_layer.IN.weight, ibn_layer.BN.weight]), plain_weights["layer2.1.bn1.weight"])
    assert torch.equal(ibn_layer.BN.running_var, plain_weights["layer2.1.bn1.running_var"][4:])
    assert torch.equal(ibn_b.bn1.bias, plain_weights["bn1.bias"]) and ibn_b.layer1[1].IN.weight.eq(1).all()


@pytest.mark.parametrize(("stored_name", "requested_name"), [("resnet18", "resnet50"), ("resnet34", "resnet18")])
def test_load_backbone_names_architecture_of_mismatched_weights(stored_name, requested_name):
    with pytest.raises(ReidError, match=rf"look like {stored_name}.* \d+ of the model's \d+ tensors matched"):
        load_backbone(ResNet(requested_name, 4, "a", 1, 1), ResNet(stored_name, 4, "none", 1, 1).state_dict())

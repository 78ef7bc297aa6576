import pytest
import torch
import torchvision
from torch import nn

from reid.models.backbones.ibn import IBN
from reid.models.backbones.resnet import ResNet
from reid.models.importers.resnet import extract_backbone_tensors, load_backbone


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_forward_matches_torchvision_without_ibn(name):
    reference, backbone = getattr(torchvision.models, name)().eval(), ResNet(name, 64, "none", 2, 1).eval()
    load_backbone(backbone, extract_backbone_tensors(reference.state_dict()))
    images, headless_reference = torch.rand(2, 3, 64, 32), nn.Sequential(*list(reference.children())[:-2])
    torch.testing.assert_close(backbone(images)[-1], headless_reference(images), atol=1e-3, rtol=1e-4)


def test_resnet_has_ibn_layers_at_positions_of_ibn_net():
    ibn_a_modules, ibn_b_modules = (dict(ResNet("resnet50", 4, ibn, 1, 1).named_modules()) for ibn in "ab")
    expected = [f"layer{stage}.{block}.bn1" for stage, depth in ((1, 3), (2, 4), (3, 6)) for block in range(depth)]
    assert [name for name, module in ibn_a_modules.items() if isinstance(module, IBN)] == expected
    instance_norm_names = [name for name, module in ibn_b_modules.items() if isinstance(module, nn.InstanceNorm2d)]
    assert instance_norm_names == ["bn1", "layer1.2.IN", "layer2.3.IN"]


@pytest.mark.parametrize("channels", [2, 4, 7])
def test_strided_pointwise_convolution_matches_float64_gradient_with_few_channels(channels):
    layer = ResNet("resnet10", channels, "none", 1, 1).layer2[0].downsample[0]
    maps = torch.rand(16, channels, 9, 4).contiguous(memory_format=torch.channels_last)
    weight = layer.weight.detach().double().requires_grad_()
    nn.functional.conv2d(maps.double(), weight, stride=2).square().mean().backward()
    layer(maps).square().mean().backward()
    torch.testing.assert_close(layer.weight.grad, weight.grad.float())

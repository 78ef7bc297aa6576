import pytest
import torch
from foreign_checkpoints import randomize_norms
from torch.nn import functional as F

from reid.models.backbones.embedding_resnet import EmbeddingResNet, NonLocalBlock
from reid.models.backbones.osnet import OmniScaleBlock, OSNet
from reid.models.backbones.subsampling import SubsamplingConv2d, replace_unsafe_convolutions
from reid.utils.errors import ReidError


@pytest.mark.parametrize(
    ("width", "published_millions"), [("x0_25", 0.2), ("x0_5", 0.6), ("x0_75", 1.3), ("x1_0", 2.2)]
)
def test_osnet_has_published_parameter_count(width, published_millions):
    with torch.device("meta"):
        parameter_count = sum(parameter.numel() for parameter in OSNet(f"osnet_{width}").parameters())
    assert round(parameter_count / 1e6, 1) == published_millions


@pytest.mark.parametrize("position", ["none", "branch", "output"])
def test_omni_scale_block_matches_naive_formula_in_values_and_gradients(position):
    block = randomize_norms(OmniScaleBlock(8, 128, position)).train().double()
    maps = torch.randn(3, 8, 6, 4, dtype=torch.float64, requires_grad=True)
    total = 0
    for stream in (block.conv2a, block.conv2b, block.conv2c, block.conv2d):
        output = stream(block.conv1(maps))
        total = total + output * block.gate.fc2(block.gate.fc1(output.mean((2, 3), keepdim=True)).relu()).sigmoid()
    residual, shortcut = block.conv3(total), block.downsample(maps)
    expected = F.relu(block.IN(residual) + shortcut if position == "branch" else block.IN(residual + shortcut))
    actual, inputs = block(maps), [maps, *block.parameters()]
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(value.square().sum(), inputs) for value in (actual, expected)))


def test_non_local_block_matches_sum_over_all_pairs_of_positions():
    block, maps = randomize_norms(NonLocalBlock(6, 2)), torch.randn(2, 6, 4, 3)
    affinities = torch.einsum("bchw,bcyx->bhwyx", block.theta(maps), block.phi(maps)) / 12
    expected = maps + block.W(torch.einsum("bhwyx,bcyx->bchw", affinities, block.g(maps)))
    torch.testing.assert_close(block(maps), expected)


def test_embedding_resnet_appends_non_local_blocks_and_pools_with_learned_power():
    backbone = randomize_norms(EmbeddingResNet("resnet18", 4, "a", 1, 1, non_local_counts=(0, 1, 0, 0), gem=True))
    backbone.gem_power.data.fill_(2)
    outputs = backbone(torch.randn(2, 3, 64, 32))
    torch.testing.assert_close(outputs[1], backbone.NL_2[0](backbone.layer2(outputs[0])))
    torch.testing.assert_close(outputs[4], outputs[3].square().mean((2, 3)).sqrt())


@pytest.mark.parametrize("name", ["osnet_x0_25", "osnet_ibn_x0_25", "osnet_ain_x0_25"])
def test_osnet_stays_channels_last_and_fusing_keeps_its_features(name, make_network):
    network, images = (
        randomize_norms(make_network(backbone=name, bands=(2, 1), height=64, width=32)),
        torch.rand(3, 3, 64, 32),
    )
    *stage_maps, embedding = network.backbone(images.contiguous(memory_format=torch.channels_last))
    assert all(maps.is_contiguous(memory_format=torch.channels_last) for maps in stage_maps)
    shapes = [(maps.shape[1], 64 // maps.shape[2]) for maps in stage_maps]
    assert [*shapes, (embedding.shape[1], 0)] == network.backbone.feature_info
    fused_network = network.fuse_for_inference()
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in fused_network.modules())
    torch.testing.assert_close(fused_network(images), network(images), atol=1e-4, rtol=1e-4)
    assert network(images).shape == (3, 2 * 128 + 512)


def test_osnet_trains_and_embeds_in_bf16(make_network):
    network, images = randomize_norms(make_network(backbone="osnet_ain_x0_25")), torch.rand(4, 3, 32, 16)
    expected = network(images)
    network.to_device(torch.device("cpu"), bf16=True)
    assert F.cosine_similarity(network.fuse_for_inference()(images), expected).min() > 0.99
    network.train()(images).square().sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.backbone.parameters())


def test_vit_maps_are_patch_tokens_and_embedding_is_class_token(make_network):
    backbone = make_network(backbone="vit", options={"dim": 64, "depth": 2}, height=64, width=32).backbone.eval()
    images = torch.randn(2, 3, 64, 32)
    (maps, embedding), tokens = backbone(images), backbone.model.forward_features(images)
    assert backbone.feature_info == [(64, 16), (64, 0)]
    assert torch.equal(embedding, tokens[:, 0]) and torch.equal(maps[:, :, 3, 0], tokens[:, 1 + 3 * 2])
    frozen_names = [name for name, parameter in backbone.named_parameters() if not parameter.requires_grad]
    assert frozen_names == ["model.patch_embed.proj.weight", "model.patch_embed.proj.bias"]


@pytest.mark.parametrize(
    ("backbone", "options", "message"),
    [
        ("timm/convnext_tyni", {}, "no model convnext_tyni. Did you mean 'convnext_tiny'"),
        ("timm/hf-hub:timm/resnet18", {}, "has no model"),
        ("timm/test_resnet", {"pretrained": True}, "option pretrained is not permitted"),
        ("timm/test_resnet", {"checkpoint_path": "weights.pth"}, "option checkpoint_path is not permitted"),
        ("vit", {"depth": 10**6}, "depth must be at most"),
        ("osnet_x0_25", {"depth": 3}, "cannot be built with model.options.*depth"),
        ("resnet10", {"non_local_counts": [9, 0, 0, 0]}, "cannot have 9 non-local blocks"),
    ],
)
def test_invalid_backbone_is_refused(backbone, options, message, make_network):
    with pytest.raises(ReidError, match=message):
        make_network(backbone=backbone, options=options)


def test_replaced_strided_convolution_gives_same_values():
    layers = torch.nn.Sequential(torch.nn.Conv2d(4, 8, 1, stride=2, groups=2), torch.nn.Conv2d(8, 8, 1, stride=2))
    maps = torch.randn(2, 4, 7, 6)
    expected = layers(maps)
    replace_unsafe_convolutions(layers)
    assert [type(layer) for layer in layers] == [SubsamplingConv2d, torch.nn.Conv2d]
    torch.testing.assert_close(layers(maps), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {"backbone": "osnet_ain_x0_25"},
        {"options": {"non_local_counts": [0, 1, 0, 0], "gem": True}},
        {"backbone": "vit", "options": {"dim": 64, "depth": 1}},
    ],
)
def test_backbone_compiles_to_one_graph(changes, make_network):
    network, images = make_network(**changes, bands=(2, 1)), torch.rand(4, 3, 32, 16)
    torch.compiler.reset()
    torch.testing.assert_close(
        torch.compile(network, backend="eager", fullgraph=True)(images), network(images), atol=1e-3, rtol=1e-3
    )

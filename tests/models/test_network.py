import pytest
import torch
from torch import nn

from reid.models.embedding import recompute_norm_statistics
from reid.models.network import pool_stripes


@pytest.mark.parametrize(("pooling", "power"), [("gem", 3), ("average", 1)])
@pytest.mark.parametrize("stripe_count", [1, 3, 9])
def test_pool_stripes_matches_adaptive_pooling(pooling, power, stripe_count):
    maps = torch.rand(2, 5, 7, 3)
    expected = nn.functional.adaptive_avg_pool2d(maps**power, (stripe_count, 1)).flatten(1) ** (1 / power)
    torch.testing.assert_close(pool_stripes(maps, stripe_count, pooling), expected)


def test_compute_training_features_normalises_each_group_independently(make_network):
    network, images = make_network().train(), torch.rand(8, 3, 32, 16)
    torch.testing.assert_close(network.compute_training_features(images, 4)[:4], network(images[:4]))


@pytest.mark.parametrize("changes", [{"ibn": "none"}, {"ibn": "b"}, {"backbone": "resnet50"}])
def test_fuse_for_inference_preserves_features(make_network, changes):
    network, images = make_network(**changes), torch.rand(8, 3, 32, 16)
    recompute_norm_statistics(network, [images])
    fused_network = network.fuse_for_inference()
    torch.testing.assert_close(fused_network(images), network.eval()(images), atol=2e-2, rtol=1e-3)
    assert isinstance(fused_network.backbone.layer4[0].bn2, nn.Identity) and not network.is_fused


def test_compute_training_features_updates_running_mean_once_for_any_group_count(make_network):
    ungrouped, grouped, images = make_network().train(), make_network().train(), torch.rand(12, 3, 32, 16)
    ungrouped.compute_training_features(images, 12)
    grouped.compute_training_features(images, 4)
    torch.testing.assert_close(grouped.backbone.bn1.running_mean, ungrouped.backbone.bn1.running_mean)

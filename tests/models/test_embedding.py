import torch

from reid.models.embedding import embed_batches, recompute_norm_statistics


def test_embed_batches_is_independent_of_batch_size(make_network):
    network, images = make_network(), torch.rand(14, 3, 32, 16)
    torch.testing.assert_close(embed_batches(network, images.split(1)), embed_batches(network, [images]))


def test_recompute_norm_statistics_discards_previous_statistics(make_network):
    network, images = make_network(), torch.rand(8, 3, 32, 16)
    network.backbone.bn1.running_mean.fill_(50)
    recompute_norm_statistics(network, images.split(4))
    expected = network.backbone.conv1((images - network.mean) / network.std).mean((0, 2, 3))
    torch.testing.assert_close(network.backbone.bn1.running_mean, expected)

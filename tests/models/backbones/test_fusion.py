import torch
from torch import nn

from reid.models.backbones.fusion import fold_batch_norms


def test_fold_batch_norms_zeroes_subnormal_weights_and_keeps_output():
    layers, images = nn.Sequential(nn.Conv2d(3, 2, 1), nn.BatchNorm2d(2)).eval(), torch.rand(2, 3, 4, 4)
    layers[0].weight.data[0] = 1e-40
    expected = layers(images)
    fold_batch_norms(layers, torch.float32)
    assert not layers[0].weight[0].any() and layers[0].weight[1].all()
    torch.testing.assert_close(layers(images), expected)

import pytest
import torch

from reid.report.activation import align_to_input, compute_activation_maps

HEIGHT, WIDTH = 480, 440


def compute_centroid(weights):
    return float((weights * torch.arange(len(weights))).sum() / weights.sum())


@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 2), (2, 3)])
def test_align_to_input_centres_cell_on_its_receptive_field(make_network, stride, dilation):
    backbone = make_network(last_stride=stride, last_dilation=dilation, ibn="none").backbone.eval().double()
    backbone.maxpool = torch.nn.AvgPool2d(3, 2, 1)
    for parameter in backbone.parameters():
        parameter.data.fill_(0.1)
    images = torch.ones(1, 3, HEIGHT, WIDTH, dtype=torch.double, requires_grad=True)
    maps = backbone(images)[-1]
    row, column = maps.shape[2] // 2, maps.shape[3] // 2
    (input_gradient,) = torch.autograd.grad(maps[0, 0, row, column], images)
    receptive_field = input_gradient[0, 0]
    expected_centre = [compute_centroid(receptive_field.sum(1)), compute_centroid(receptive_field.sum(0))]

    one_hot_maps = torch.zeros(1, 1, *maps.shape[2:])
    one_hot_maps[0, 0, row, column] = 1
    reduction = backbone.feature_info[-1].reduction
    peak_index = int(align_to_input(one_hot_maps, reduction, (HEIGHT, WIDTH)).argmax())
    assert reduction == 16 * stride and divmod(peak_index, WIDTH) == pytest.approx(expected_centre, abs=0.5)


def test_compute_activation_maps_follow_object_in_narrow_image_and_mirror_with_it(make_network):
    network, images = make_network(height=64, width=32, ibn="none"), torch.zeros(1, 3, 64, 32)
    images += network.mean  # the background then equals the padding
    images[..., 24:40, 2:10] = 1
    maps = compute_activation_maps(network, images)
    assert maps[..., :16].sum() > 2 * maps[..., 16:].sum()
    torch.testing.assert_close(compute_activation_maps(network, images.flip(-1)), maps.flip(-1))

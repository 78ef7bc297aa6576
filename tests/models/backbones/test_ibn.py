import pytest
import torch

from reid.models.backbones.ibn import IBN


def standardize_maps(maps, dims):
    return (maps - maps.mean(dims, keepdim=True)) / (maps.var(dims, correction=0, keepdim=True) + 1e-5).sqrt()


@pytest.mark.parametrize("channels", [6, 7])
@pytest.mark.parametrize("is_training", [True, False])
@pytest.mark.parametrize("method_name", ["forward", "forward_fused"])
def test_forward_matches_reference_values_and_gradients(channels, is_training, method_name):
    layer = IBN(channels).train(is_training)
    for tensor in (*layer.parameters(), layer.BN.running_mean, layer.BN.running_var):
        tensor.data.uniform_(0.5, 1.5)
    maps = (3 * torch.randn(4, channels, 5, 3) + 1).contiguous(memory_format=torch.channels_last).requires_grad_()
    instance_half = standardize_maps(maps[:, :3], (2, 3))
    if is_training:
        batch_half = standardize_maps(maps[:, 3:], (0, 2, 3))
    else:
        mean, variance = layer.BN.running_mean[:, None, None], layer.BN.running_var[:, None, None]
        batch_half = (maps[:, 3:] - mean) / (variance + 1e-5).sqrt()
    scale = torch.cat([layer.IN.weight, layer.BN.weight])[:, None, None]
    shift = torch.cat([layer.IN.bias, layer.BN.bias])[:, None, None]
    expected = torch.cat([instance_half, batch_half], 1) * scale + shift

    actual, output_gradient = getattr(layer, method_name)(maps), torch.randn_like(maps)
    torch.testing.assert_close(actual, expected)
    actual_gradients, expected_gradients = (
        torch.autograd.grad(output, [maps, *layer.parameters()], output_gradient) for output in (actual, expected)
    )
    torch.testing.assert_close(actual_gradients, expected_gradients, atol=1e-4, rtol=1e-4)
    assert actual.is_contiguous(memory_format=torch.channels_last)


def test_forward_fused_updates_running_statistics_like_forward():
    eager_layer, fused_layer, maps = IBN(6), IBN(6), 2 * torch.randn(4, 6, 5, 3) + 1
    eager_layer(maps)
    fused_layer.forward_fused(maps)
    torch.testing.assert_close(fused_layer.BN.running_mean, eager_layer.BN.running_mean)
    torch.testing.assert_close(fused_layer.BN.running_var, eager_layer.BN.running_var)

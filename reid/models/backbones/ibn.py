"""The IBN-a layer of IBN-Net (Pan et al. 2018)."""

import torch
from torch import Tensor, nn


class IBN(nn.Module):
    """InstanceNorm on the first half of the channels, BatchNorm on the rest. The names match official checkpoints."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.split_sizes = [channels // 2, channels - channels // 2]
        self.IN = nn.InstanceNorm2d(self.split_sizes[0], affine=True)
        self.BN = nn.BatchNorm2d(self.split_sizes[1])

    def forward(self, maps: Tensor) -> Tensor:
        if torch.compiler.is_compiling() and not torch.compiler.is_exporting():
            return self.forward_fused(maps)
        instance_half, batch_half = maps.split(self.split_sizes, 1)
        # Both halves must be channels-last, or the concatenation and every layer after it would not be.
        halves = self.IN(instance_half), self.BN(batch_half.contiguous(memory_format=torch.channels_last))
        return torch.cat([half.contiguous(memory_format=torch.channels_last) for half in halves], 1)

    def forward_fused(self, maps: Tensor) -> Tensor:
        """Normalise `maps` by one scale and shift per image and channel, which compiles to a kernel with no copies."""
        values, batch_norm, split_index = maps.float(), self.BN, self.split_sizes[0]
        instance_variances, instance_means = torch.var_mean(values, (2, 3), correction=0)
        mean, variance = batch_norm.running_mean, batch_norm.running_var
        assert mean is not None and variance is not None and batch_norm.momentum is not None
        if self.training:
            # The batch's variance is the mean of the images' variances plus the variance of their means.
            batch_mean = instance_means[:, split_index:].mean(0)
            squared_offsets = (instance_means[:, split_index:] - batch_mean).square()
            batch_variance = (instance_variances[:, split_index:] + squared_offsets).mean(0)
            value_count = maps.numel() // maps.shape[1]
            mean.lerp_(batch_mean.detach(), batch_norm.momentum)
            variance.lerp_(batch_variance.detach() * value_count / (value_count - 1), batch_norm.momentum)
            mean, variance = batch_mean, batch_variance
        means = torch.cat([instance_means[:, :split_index], mean.expand(maps.shape[0], -1)], 1)
        variances = torch.cat([instance_variances[:, :split_index], variance.expand(maps.shape[0], -1)], 1)
        scale = torch.cat([self.IN.weight, batch_norm.weight]) * (variances + batch_norm.eps).rsqrt()
        shift = torch.cat([self.IN.bias, batch_norm.bias]) - means * scale
        return (values * scale[:, :, None, None] + shift[:, :, None, None]).to(maps.dtype)

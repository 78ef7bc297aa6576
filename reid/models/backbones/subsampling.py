"""A workaround for oneDNN's backward pass of a strided 1 x 1 convolution.

On AVX2 processors it writes out of bounds if the input is channels-last and has fewer than AVX2_VECTOR_WIDTH channels.
"""

from torch import Tensor, nn
from torch.nn import functional as F

AVX2_VECTOR_WIDTH = 8


class SubsamplingConv2d(nn.Conv2d):
    """A strided 1 x 1 convolution, computed as subsampling followed by a convolution with stride 1."""

    def forward(self, maps: Tensor) -> Tensor:
        return F.conv2d(maps[:, :, :: self.stride[0], :: self.stride[1]], self.weight, self.bias, groups=self.groups)


def replace_unsafe_convolutions(root: nn.Module) -> None:
    """Turn each affected convolution in `root` into a `SubsamplingConv2d`, keeping its parameters."""
    for module in root.modules():
        if type(module) is nn.Conv2d and module.in_channels < AVX2_VECTOR_WIDTH:
            is_strided_pointwise = module.kernel_size == (1, 1) and module.padding == (0, 0) and max(module.stride) > 1
            if is_strided_pointwise:
                module.__class__ = SubsamplingConv2d

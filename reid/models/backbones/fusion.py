"""Folding of BatchNorm layers into convolutions, for inference."""

from itertools import pairwise

import torch
from torch import nn

# The dead channels of trained models have tiny weights. Their products are subnormal numbers, with which some
# processors compute many times slower.
MIN_WEIGHT_MAGNITUDE = 1e-12


def fold_batch_norms(root: nn.Module, dtype: torch.dtype) -> None:
    """Fold each BatchNorm2d into the convolution registered just before it, and cast the convolutions to `dtype`.

    `root` must be in evaluation mode, and must register its layers in the order in which it calls them. Weights
    below MIN_WEIGHT_MAGNITUDE become 0.
    """
    for parent in list(root.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, nn.utils.fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
    for module in root.modules():
        if isinstance(module, nn.Conv2d):
            module.to(dtype)
    for parameter in root.parameters():
        parameter.data.masked_fill_(parameter.abs() < MIN_WEIGHT_MAGNITUDE, 0)

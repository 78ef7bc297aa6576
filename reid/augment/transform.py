"""A policy as a torchvision transform, for use in external training code."""

from pathlib import Path
from typing import cast

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torchvision.transforms.v2 import functional as F

from reid.augment.augmenter import Augmenter
from reid.augment.policy import Policy
from reid.augment.ready import read_policy
from reid.utils.errors import ReidError


class PolicyTransform(nn.Module):
    """A torchvision transform that applies `policy`: a Policy, the path of a policy file, or a predefined name.

    It is seeded from torch's global generator on each call, so `torch.manual_seed` and DataLoader workers behave as
    they do with torchvision's transforms.

    Example:
        >>> transform = PolicyTransform("colour")
        >>> transform(Image.new("RGB", (64, 128))).size
        (64, 128)
        >>> transform(torch.rand(8, 3, 128, 64)).shape
        torch.Size([8, 3, 128, 64])
    """

    def __init__(self, policy: Policy | str | Path) -> None:
        super().__init__()
        self.augmenter = Augmenter(read_policy(policy))

    def forward[ImageType: (Image.Image, Tensor)](self, image: ImageType) -> ImageType:
        """Return the augmented `image`, with the same type, shape and dtype.

        `image` is a Pillow image, which is converted to RGB, or a tensor (..., 3, H, W) in uint8 or in [0, 1].
        """
        if isinstance(image, Image.Image):
            pixels = F.pil_to_tensor(image.convert("RGB"))
            return cast(Image.Image, F.to_pil_image(self(pixels)))
        if image.ndim < 3 or image.shape[-3] != 3:
            raise ReidError(f"A policy takes RGB tensors (..., 3, height, width), not {tuple(image.shape)}.")
        seed = int(torch.randint(2**62, ()))
        images = F.to_dtype(image, torch.float32, scale=True).reshape(-1, *image.shape[-3:])
        views = self.augmenter.apply_policy(images, np.random.default_rng(seed))
        return F.to_dtype(views, image.dtype, scale=True).reshape(image.shape)

"""The random parameters that an augmentation operation receives with its images."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import repeat

import torch
from torch import Tensor

from reid.runtime.device import to_device

UNIFORMS_PER_IMAGE = 6
MAX_NOISE_OFFSET = 2**18


@dataclass(frozen=True)
class TransformParams:
    """The random parameters of one operation for B images.

    Operations use no random generator: every method here is a deterministic function of these fields.
    """

    magnitude: Tensor  # (B, 1, 1, 1) in [0, 1]
    uniforms: Tensor  # (B, UNIFORMS_PER_IMAGE) samples of the uniform distribution on [0, 1)
    original_batch: Tensor  # the whole batch before augmentation, for operations that mix images

    def split(self, group_sizes: list[int]) -> Iterator["TransformParams"]:
        """Return the parameters of consecutive groups of `group_sizes` images."""
        magnitudes, uniforms = self.magnitude.split(group_sizes), self.uniforms.split(group_sizes)
        return map(TransformParams, magnitudes, uniforms, repeat(self.original_batch))

    def get_uniform(self, column: int) -> Tensor:
        """Return the samples in `column` of `uniforms`, with shape (B, 1, 1, 1)."""
        return self.uniforms[:, column].view(-1, 1, 1, 1)

    def get_signed_magnitude(self) -> Tensor:
        """Return the magnitude (B, 1, 1, 1) with a random sign."""
        return torch.where(self.get_uniform(0) < 0.5, -self.magnitude, self.magnitude)

    def sample_symmetric(self, sample_count: int = 1) -> Tensor:
        """Return values (B, sample_count, 1, 1) that are uniform on [-magnitude, magnitude)."""
        return (2 * self.uniforms[:, :sample_count, None, None] - 1) * self.magnitude

    def sample_batch_images(self) -> Tensor:
        """Return B random images (B, 3, H, W) of `original_batch`."""
        batch_size = len(self.original_batch)
        indices = (self.uniforms[:, 0] * batch_size).long().clamp(max=batch_size - 1)
        return self.original_batch.index_select(0, indices)

    def sample_noise(self, channel_count: int, height: int, width: int) -> Tensor:
        """Return standard normal noise (B, channel_count, height, width).

        Each image reads a window at a random offset in a cached buffer, which is much faster than generating noise.
        """
        window_size = channel_count * height * width
        windows = _make_noise_buffer(window_size, self.uniforms.device).unfold(0, window_size, 1)
        offsets = (self.uniforms[:, -1] * (len(windows) - 1)).long()
        return windows[offsets].view(-1, channel_count, height, width)


@cache
def _make_noise_buffer(window_size: int, device: torch.device) -> Tensor:
    """Return `window_size + MAX_NOISE_OFFSET` standard normal values from a fixed seed, on `device`."""
    generator = torch.Generator().manual_seed(0)
    return to_device(torch.randn(window_size + MAX_NOISE_OFFSET, generator=generator), device)

"""Camera style transfer without a GAN: the stem's feature maps are renormalised to another camera's statistics."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

VARIANCE_EPSILON = 1e-5


class CameraStyles(nn.Module):
    """Per-camera statistics of feature maps (B, channel_count, height, width).

    The mean is per channel and position, so it captures a camera's illumination and static background. The standard
    deviation around that mean is per channel.
    """

    means: Tensor
    deviations: Tensor

    def __init__(self, camera_count: int, channel_count: int, height: int, width: int) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(camera_count, channel_count, height, width))
        self.register_buffer("deviations", torch.ones(camera_count, channel_count, 1, 1))

    @torch.no_grad()
    def fit_camera(self, camera: int, batches: Iterable[Tensor]) -> None:
        """Compute and store the statistics of `camera` from `batches` (B, C, H, W) of its feature maps."""
        feature_maps = torch.cat(list(batches)).float()
        self.means[camera] = feature_maps.mean(0)
        variances = (feature_maps - self.means[camera]).square().mean((0, 2, 3))
        self.deviations[camera] = (variances + VARIANCE_EPSILON).sqrt()[:, None, None]

    def forward(self, input_cameras: Tensor, output_cameras: Tensor) -> tuple[Tensor, Tensor]:
        """Return the scale (B, C, 1, 1) and shift (B, C, H, W) of a style transfer.

        For feature maps from `input_cameras` (B,), `maps * scale + shift` has the statistics of `output_cameras` (B,).
        """
        scale = self.deviations[output_cameras] / self.deviations[input_cameras]
        shift = self.means[output_cameras] - scale * self.means[input_cameras]
        return scale, shift

"""Low-level statistics of images, and the distance between two domains in those statistics."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from reid.augment.background import make_background_mask
from reid.augment.colour import to_grayscale

EPSILON = 1e-3
BLACK_OFFSET = 0.05  # keeps the colour ratios of dark pixels stable
GRID_SIZE = (32, 16)
STATISTIC_WEIGHTS = (1, 1, 0.5, 1, 1, 1)  # saturation depends more on the clothes than on the camera


def compute_image_statistics(images: Tensor) -> np.ndarray:
    """Return the logarithms (B, 6) of brightness, contrast, saturation, sharpness and two colour balances.

    The colour balances are medians over each of `images`, so that they depend more on the illuminant than on clothes.
    """
    luminance = to_grayscale(images)[:, 0]
    brightness, contrast = luminance.mean((1, 2)) + EPSILON, luminance.std((1, 2)) + EPSILON
    red, green, blue = (F.adaptive_avg_pool2d(images, GRID_SIZE).flatten(2) + BLACK_OFFSET).unbind(1)
    log_ratios = torch.stack([red / green, blue / green], 1).log()
    colour_balance = _compute_lower_median(log_ratios)
    saturation = (log_ratios - colour_balance[..., None]).abs().mean((1, 2)) + EPSILON
    vertical_curvature, horizontal_curvature = (luminance.diff(n=2, dim=dim).abs().mean((1, 2)) for dim in (1, 2))
    sharpness = (vertical_curvature + horizontal_curvature + EPSILON) / contrast
    tone_statistics = torch.stack([brightness, contrast / brightness, saturation, sharpness], 1).log()
    return torch.cat([tone_statistics, colour_balance], 1).cpu().numpy()


def _compute_lower_median(values: Tensor) -> Tensor:
    """Reduce the last dimension by sorting, since `median` has no deterministic CUDA kernel."""
    return values.sort(-1).values[..., (values.shape[-1] - 1) // 2]


def compute_layout_changes(images: Tensor, views: Tensor) -> dict[str, float]:
    """Return the change from `images` to `views` in the foreground (`framing`), and the excess in the `background`.

    A change is sqrt(1 - correlation) between coarse grayscale maps: 0 for none, and 1 for an unrelated image.
    """
    maps = [F.adaptive_avg_pool2d(to_grayscale(batch), GRID_SIZE) for batch in (images, views)]

    def compute_change(mask: Tensor) -> float:
        before, after = (F.normalize(F.instance_norm(batch.flatten(2)[..., mask])[:, 0]) for batch in maps)
        return float((before - after).norm(dim=1).mean() / 2**0.5)

    background_weights = make_background_mask(maps[0]).flatten()
    framing = compute_change(background_weights < 0.1)
    return {"framing": framing, "background": max(compute_change(background_weights > 0.5) - framing, 0)}


class DomainDistance:
    """Compares a policy's changes in image statistics with the changes from a source image to a random target image.

    Those changes hold the shift between the domains and the differences between cameras. Matching changes, not final
    values, requires each person to appear under every condition; the final values could be covered by different people.

    Each statistic has its own earth mover's distance, so that variance in one cannot substitute for another. They are
    not standardised: a tint of a few percent would then count as much as halving the sharpness, and the colour casts
    that match it hide the colours of clothes.
    """

    def __init__(self, source: np.ndarray, target: np.ndarray, spread_factor: float = 1.0) -> None:
        """`source` and `target` are image statistics (N, 6). `spread_factor` scales the expected changes' spread."""
        changes = np.sort((target - source[:, None]).reshape(-1, len(STATISTIC_WEIGHTS)), 0)
        quantiles, mean_change = changes[len(target) // 2 :: len(target)], changes.mean(0)
        self.source = source
        self.expected_changes = mean_change + spread_factor * (quantiles - mean_change)
        self.initial_distance = max(self._compute_distance(source), EPSILON)

    def __call__(self, augmented: np.ndarray) -> float:
        """Return 0 for a perfect match and 1 for no change, given statistics (..., N, 6) of views of the source."""
        return self._compute_distance(augmented) / self.initial_distance

    def _compute_distance(self, augmented: np.ndarray) -> float:
        # The transposed copy makes each statistic contiguous, which sorts faster.
        changes = np.sort((augmented - self.source).reshape(-1, len(STATISTIC_WEIGHTS)).T.copy())
        errors = changes.reshape(len(changes), len(self.source), -1) - self.expected_changes.T[..., None]
        return float(np.abs(errors).mean((1, 2)) @ STATISTIC_WEIGHTS)

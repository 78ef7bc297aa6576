"""Linear filters: sharpening, blur and loss of resolution.

Each operation takes `images` (B, 3, H, W) in [0, 1] and their `params`, and returns new images that the caller clamps.
The ranges in the docstrings hold at magnitude 1.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from reid.augment.colour import enhance_images
from reid.augment.transform_params import TransformParams

MAX_SIGMA_FRACTION = 1 / 64  # of the image height: 2 pixels at 128 x 64
MIN_KERNEL_LOGIT = -20  # prevents denormal weights, which are slow on a CPU
MAX_CELL_SIZE = 4

# Maps the output pixel indices (L, 1) along one axis to the input pixel indices that each of them reads (its taps) and
# the weights of these taps. Both results broadcast to (B, L, tap count).
type TapFunction = Callable[[Tensor], tuple[Tensor, Tensor]]


def adjust_sharpness(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` with the sharpness multiplied by 0.1 or 1.9, as in `PIL.ImageEnhance.Sharpness`."""
    # Pillow's SMOOTH kernel is a 3 x 3 box with a centre weight of 5. Border pixels are not filtered.
    smoothed_images = images.clone()
    vertical_sums = images[..., :-2, :] + images[..., 1:-1, :] + images[..., 2:, :]
    box_sums = vertical_sums[..., :-2] + vertical_sums[..., 1:-1] + vertical_sums[..., 2:]
    smoothed_images[..., 1:-1, 1:-1] = (box_sums + 4 * images[..., 1:-1, 1:-1]) / 13
    return enhance_images(images, smoothed_images, params)


def apply_gaussian_blur(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` blurred with a sigma of 1/64 of their height."""
    max_sigma = images.shape[2] * MAX_SIGMA_FRACTION
    sigmas = (params.magnitude[:, 0] * max_sigma).clamp(min=1e-3)
    radius = math.ceil(3 * max_sigma)
    offsets = torch.arange(-radius, radius + 1, dtype=torch.int32, device=images.device)
    logits = -0.5 * (offsets / sigmas).square()
    kernels = logits.clamp(min=MIN_KERNEL_LOGIT).softmax(-1)
    return _apply_separable_filter(images, lambda pixel_indices: (pixel_indices + offsets, kernels))


def reduce_resolution(images: Tensor, params: TransformParams) -> Tensor:
    """Return `images` averaged over cells of 4 x 4 pixels, then upsampled bilinearly. Cell sizes can be fractional."""
    cell_size = 1 + (MAX_CELL_SIZE - 1) * params.magnitude[:, 0]
    edge_offsets = torch.arange(2 * MAX_CELL_SIZE + 2, device=images.device)

    def compute_taps(pixel_indices: Tensor) -> tuple[Tensor, Tensor]:
        # Each output pixel interpolates between the averages of two adjacent cells.
        cell_coordinate = (pixel_indices + 0.5) / cell_size - 0.5
        first_cell_start = cell_coordinate.floor() * cell_size
        second_cell_weight = cell_coordinate % 1

        # An input pixel's weight is its overlap with both cells: the difference of the cumulative overlap at its edges.
        pixel_edges = first_cell_start.floor() + edge_offsets
        edge_distances = pixel_edges.clamp(0, len(pixel_indices)) - first_cell_start
        zeros = 0 * cell_size  # `clamp` needs both bounds as tensors
        first_cell_overlap = edge_distances.clamp(zeros, cell_size)
        second_cell_overlap = (edge_distances - cell_size).clamp_(zeros, cell_size)
        weights = first_cell_overlap.lerp_(second_cell_overlap, second_cell_weight).diff()
        return pixel_edges[..., :-1].int(), weights / weights.sum(-1, keepdim=True)

    return _apply_separable_filter(images, compute_taps)


def _apply_separable_filter(images: Tensor, compute_taps: TapFunction) -> Tensor:
    """Return `images` filtered along both axes with the per-image taps of `compute_taps`, with replicate padding."""
    image_count, _, height, width = images.shape

    def compute_padded_taps(length: int) -> tuple[Tensor, Tensor]:
        pixel_indices = torch.arange(length, dtype=torch.int32, device=images.device)[:, None]
        tap_indices, tap_weights = compute_taps(pixel_indices)
        tap_indices = tap_indices.clamp(0, length - 1)
        return tap_indices.expand(image_count, length, -1), tap_weights.expand(image_count, length, -1)

    images = _filter_horizontally(images, *compute_padded_taps(width))
    return _filter_vertically(images, *compute_padded_taps(height))


def _filter_horizontally(images: Tensor, tap_indices: Tensor, tap_weights: Tensor) -> Tensor:
    """Return `images` filtered along x by `tap_indices` and `tap_weights` (B, W, tap count), as one matrix product."""
    image_count, _, _, width = images.shape
    filter_matrices = tap_weights.new_zeros(image_count, width, width).scatter_add_(2, tap_indices.long(), tap_weights)
    return (images.flatten(1, 2) @ filter_matrices.mT).view(images.shape)


def _filter_vertically(images: Tensor, tap_indices: Tensor, tap_weights: Tensor) -> Tensor:
    """Return `images` filtered along y by `tap_indices` and `tap_weights` (B, H, tap count).

    Each output row is a weighted sum of a few input rows. That is what `embedding_bag` computes, with the pixel rows
    as its embedding table, in one fused kernel. A dense (H, H) matrix product would mostly multiply by zeros, and a
    convolution cannot vary its weights from row to row.
    """
    image_count, channel_count, height, _ = images.shape
    pixel_rows = images.flatten(0, 2)
    row_count = len(pixel_rows)
    channel_starts = torch.arange(0, row_count, height, dtype=torch.int32, device=images.device)
    row_indices = channel_starts.view(image_count, channel_count, 1) + tap_indices.flatten(1)[:, None]
    row_weights = tap_weights.flatten(1)[:, None].expand(-1, channel_count, -1)
    filtered_rows = F.embedding_bag(
        row_indices.view(row_count, -1), pixel_rows, mode="sum", per_sample_weights=row_weights.reshape(row_count, -1)
    )
    return filtered_rows.view(images.shape)

"""Batch-hard triplet loss (Hermans et al. 2017)."""

import torch
from torch import Tensor
from torch.nn import functional as F

from reid.losses.masking import masked_mean

MAX_DISTANCE = 2.0  # between unit vectors
MIN_SQUARED_DISTANCE = 1e-12  # the square root has no finite gradient at 0


def batch_hard_triplet_loss(features: Tensor, labels: Tensor, margin: float) -> Tensor:
    """Return the mean hinge loss of each row of `features` (B, D) on its farthest positive and nearest negative.

    Distances are Euclidean between unit features. A row that has no positive or no negative in `labels` is left out.
    """
    normalized = F.normalize(features.float())
    distances = (2 - 2 * normalized @ normalized.T).clamp(min=MIN_SQUARED_DISTANCE).sqrt()
    negative_mask = labels[:, None] != labels
    positive_mask = ~negative_mask & ~torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    positive_distances = distances.masked_fill(~positive_mask, 0).amax(1)
    negative_distances = distances.masked_fill(~negative_mask, MAX_DISTANCE).amin(1)
    losses = (positive_distances - negative_distances + margin).relu()
    return masked_mean(losses, positive_mask.any(1) & negative_mask.any(1))

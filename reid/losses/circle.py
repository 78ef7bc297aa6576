"""Circle loss (Sun et al. 2020), between pairs and against class weights."""

import torch
from torch import Tensor
from torch.nn import functional as F

from reid.losses.masking import masked_logsumexp, masked_mean


def _compute_circle_loss(
    similarities: Tensor, positive_mask: Tensor, negative_mask: Tensor, margin: float, scale: float
) -> Tensor:
    """Return the mean loss over anchors that have both a positive and a negative. All tensors are (anchors, others)."""
    positive_logits = -scale * (1 + margin - similarities.detach()).relu() * (similarities - 1 + margin)
    negative_logits = scale * (similarities.detach() + margin).relu() * (similarities - margin)
    positive_term = masked_logsumexp(positive_logits, positive_mask)
    negative_term = masked_logsumexp(negative_logits, negative_mask)
    return masked_mean(F.softplus(positive_term + negative_term), positive_mask.any(1) & negative_mask.any(1))


def pair_circle_loss(features: Tensor, labels: Tensor, margin: float, scale: float) -> Tensor:
    """Return the loss of each row of `features` (B, D) against the other rows, given `labels` (B,)."""
    normalized = F.normalize(features.float())
    same_label = labels[:, None] == labels
    diagonal = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    return _compute_circle_loss(normalized @ normalized.T, same_label & ~diagonal, ~same_label, margin, scale)


def class_circle_loss(features: Tensor, weights: Tensor, labels: Tensor, margin: float, scale: float) -> Tensor:
    """Return the loss of `features` (B, D) against the class `weights` (C, D), given `labels` (B,)."""
    target_mask = labels[:, None] == torch.arange(len(weights), device=labels.device)
    similarities = F.normalize(features.float()) @ F.normalize(weights.float()).T
    return _compute_circle_loss(similarities, target_mask, ~target_mask, margin, scale)

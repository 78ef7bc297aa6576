"""The invariance terms of ECN (Zhong et al. 2019), on logits (B, N) against the slots of a memory bank."""

import torch
from torch import Tensor

from reid.losses.masking import MASKED_LOGIT, masked_logsumexp, masked_mean


def masked_cross_entropy(logits: Tensor, targets: Tensor, negative_mask: Tensor | None = None) -> Tensor:
    """Return -log p (B,) of the columns `targets` (B,), against those in `negative_mask` (B, N) or else all others."""
    if negative_mask is not None:
        included_mask = negative_mask.scatter(1, targets[:, None], True)
        logits = logits.masked_fill(~included_mask, MASKED_LOGIT)
    return logits.logsumexp(1) - logits.gather(1, targets[:, None])[:, 0]


def neighbour_loss(logits: Tensor, targets: Tensor, neighbour_count: int) -> Tensor:
    """Return -log p of each row's `neighbour_count` nearest slots, each weighted 1 / `neighbour_count`.

    A row's slot in `targets` (B,) contributes 0, since the exemplar term covers it.
    """
    neighbour_indices = logits.topk(min(neighbour_count, logits.shape[1])).indices
    losses = -logits.log_softmax(1).gather(1, neighbour_indices)
    return losses.masked_fill(neighbour_indices == targets[:, None], 0).mean()


def proxy_loss(logits: Tensor, positive_mask: Tensor, negative_mask: Tensor, hard_negative_count: int) -> Tensor:
    """Return the mean -log p of a row's positive proxies, among them and its hardest negatives (CAP, Wang et al. 2021).

    The masks are (B, proxies). Rows without a positive are excluded.
    """
    negative_logits = logits.masked_fill(~negative_mask, MASKED_LOGIT)
    hard_negative_logits = negative_logits.topk(min(hard_negative_count, logits.shape[1])).values
    log_partition = torch.logaddexp(masked_logsumexp(logits, positive_mask), hard_negative_logits.logsumexp(1))
    return masked_mean(log_partition - masked_mean(logits, positive_mask), positive_mask.any(1))

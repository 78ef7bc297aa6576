"""Reductions over a mask. Shapes are static, so they need no synchronisation with the host."""

from torch import Tensor

MASKED_LOGIT = -1e4  # finite, so that a fully masked row has finite gradients


def masked_logsumexp(logits: Tensor, mask: Tensor) -> Tensor:
    """Return the log-sum-exp over the last dimension of the `logits` in `mask`."""
    return logits.masked_fill(~mask, MASKED_LOGIT).logsumexp(-1)


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Return the mean over the last dimension of the `values` in `mask`; 0 where there is none."""
    return values.masked_fill(~mask, 0).sum(-1) / mask.sum(-1).clamp(min=1)

import numpy as np
import pytest
import torch

from reid.search.controller import compute_clipped_surrogate


def test_compute_clipped_surrogate_matches_reference():
    log_probabilities, old_log_probabilities, advantages = -torch.rand(4, 6), -torch.rand(4, 6), torch.randn(4, 1)
    ratios = (log_probabilities - old_log_probabilities).exp()
    terms = []
    for row_ratios, advantage in zip(ratios.tolist(), advantages[:, 0].tolist(), strict=True):
        for ratio in row_ratios:
            clipped_ratio = min(max(ratio, 0.8), 1.2)
            terms.append(min(ratio * advantage, clipped_ratio * advantage))
    actual = compute_clipped_surrogate(log_probabilities, old_log_probabilities, advantages)
    assert actual.item() == pytest.approx(np.mean(terms), rel=1e-5)

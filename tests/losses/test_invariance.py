import math

import pytest
import torch

from reid.losses.invariance import masked_cross_entropy, neighbour_loss, proxy_loss


def compute_nll(row_logits, column, included_columns):
    """Return the negative log-likelihood of `column` under a softmax over `included_columns`."""
    return -math.log(math.exp(row_logits[column]) / sum(math.exp(row_logits[index]) for index in included_columns))


@pytest.mark.parametrize("seed", range(3))
def test_masked_cross_entropy_matches_reference(seed):
    torch.manual_seed(seed)
    logits, targets, negative_mask = 5 * torch.randn(4, 9), torch.randint(9, (4,)), torch.rand(4, 9) < 0.5
    unmasked_losses = masked_cross_entropy(logits, targets)
    masked_losses = masked_cross_entropy(logits, targets, negative_mask)
    assert len(unmasked_losses) == len(masked_losses) == 4
    for row, column in enumerate(targets.tolist()):
        included_columns = {column, *negative_mask[row].nonzero()[:, 0].tolist()}
        assert unmasked_losses[row] == pytest.approx(compute_nll(logits[row], column, range(9)), abs=1e-5)
        assert masked_losses[row] == pytest.approx(compute_nll(logits[row], column, included_columns), abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_neighbour_loss_plus_exemplar_loss_equals_weighted_loss_of_ecn(seed):
    torch.manual_seed(seed)
    logits, targets = 3 * torch.randn(5, 12), torch.randint(12, (5,))
    expected = 0
    for row_logits, column in zip(logits.tolist(), targets.tolist(), strict=True):
        nearest_slots = sorted(range(12), key=row_logits.__getitem__)[-6:]
        weights = dict.fromkeys(nearest_slots, 1 / 6) | {column: 1}
        expected += sum(weight * compute_nll(row_logits, slot, range(12)) for slot, weight in weights.items()) / 5
    actual = masked_cross_entropy(logits, targets).mean() + neighbour_loss(logits, targets, 6)
    assert actual == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("hard_negative_count", [2, 50])
def test_proxy_loss_matches_reference_and_skips_rows_without_positives(hard_negative_count):
    logits = (4 * torch.randn(3, 9)).requires_grad_()
    proxy_clusters, clusters = torch.tensor([0, 0, 0, 1, 2, 2, 3, -2, -2]), torch.tensor([[0], [1], [7]])
    positive_mask, negative_mask = proxy_clusters == clusters, (proxy_clusters != clusters) & (proxy_clusters >= 0)
    expected = 0
    for row, row_logits in enumerate(logits.tolist()[:2]):
        positives, negatives = (mask[row].nonzero()[:, 0].tolist() for mask in (positive_mask, negative_mask))
        hard_negatives = sorted(negatives, key=row_logits.__getitem__)[-hard_negative_count:]
        positive_losses = [compute_nll(row_logits, column, positives + hard_negatives) for column in positives]
        expected += sum(positive_losses) / len(positives) / 2
    loss = proxy_loss(logits, positive_mask, negative_mask, hard_negative_count)
    loss.backward()
    assert loss.item() == pytest.approx(expected, rel=1e-5)
    assert not logits.grad[2].any() and not logits.grad[:, 7:].any()

import pytest
import torch

from reid.losses.triplet import batch_hard_triplet_loss


def compute_naive_loss(features, labels, margin):
    unit_features, losses = [feature / feature.norm() for feature in features], []
    for anchor, label in enumerate(labels):
        distances = {row: (unit_features[anchor] - other).norm() for row, other in enumerate(unit_features)}
        positives = [distance for row, distance in distances.items() if labels[row] == label and row != anchor]
        negatives = [distance for row, distance in distances.items() if labels[row] != label]
        if positives and negatives:
            losses.append((max(positives) - min(negatives) + margin).clamp(min=0))
    return sum(losses) / len(losses)


@pytest.mark.parametrize("seed", range(4))
def test_batch_hard_triplet_loss_matches_naive_value_and_gradient(seed):
    generator = torch.Generator().manual_seed(seed)
    labels = torch.tensor([*torch.randint(4, (11,), generator=generator), 9])  # the last has no positive
    features = (torch.randn(12, 10, generator=generator) + seed * torch.eye(10)[labels]).requires_grad_()
    actual, expected = batch_hard_triplet_loss(features, labels, 0.3), compute_naive_loss(features, labels, 0.3)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(torch.autograd.grad(actual, features), torch.autograd.grad(expected, features))


@pytest.mark.parametrize(("labels", "expected"), [([0, 0, 1, 1], 0.3), ([0, 0, 0, 0], 0.0)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_batch_hard_triplet_loss_has_finite_gradient_for_equal_features(labels, expected, dtype):
    features = torch.ones(4, 4, dtype=dtype, requires_grad=True)
    loss = batch_hard_triplet_loss(features, torch.tensor(labels), 0.3)
    loss.backward()
    assert loss.item() == pytest.approx(expected) and features.grad.isfinite().all()

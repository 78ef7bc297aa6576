import math

import pytest
import torch

from reid.losses.circle import class_circle_loss, pair_circle_loss


def compute_anchor_loss(positives, negatives, margin, scale):
    """Return one anchor's loss from its similarities. The weights are Python floats, so they carry no gradient."""
    positive_sum = sum(
        torch.exp(-scale * max(0, 1 + margin - similarity.item()) * (similarity - 1 + margin))
        for similarity in positives
    )
    negative_sum = sum(
        torch.exp(scale * max(0, similarity.item() + margin) * (similarity - margin)) for similarity in negatives
    )
    return torch.log(1 + positive_sum * negative_sum)


def compute_cosine(first, second):
    return (first.double() @ second.double()) / (first.double().norm() * second.double().norm())


def assert_same_value_and_gradient(actual, expected, features):
    assert actual.item() == pytest.approx(expected.item(), rel=1e-4)
    actual_gradient, expected_gradient = (torch.autograd.grad(loss, features)[0] for loss in (actual, expected))
    torch.testing.assert_close(actual_gradient, expected_gradient, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_pair_circle_loss_matches_reference_and_skips_anchor_without_positive(seed):
    torch.manual_seed(seed)
    features, labels = torch.randn(8, 5, requires_grad=True), [0, 0, 0, 1, 1, 2, 2, 3]
    anchor_losses = []
    for anchor in range(7):
        similarities = {row: compute_cosine(features[anchor], features[row]) for row in range(8) if row != anchor}
        positives = [similarity for row, similarity in similarities.items() if labels[row] == labels[anchor]]
        negatives = [similarity for row, similarity in similarities.items() if labels[row] != labels[anchor]]
        anchor_losses.append(compute_anchor_loss(positives, negatives, 0.25, 64))
    actual = pair_circle_loss(features, torch.tensor(labels), 0.25, 64)
    assert_same_value_and_gradient(actual, sum(anchor_losses) / 7, features)


@pytest.mark.parametrize("seed", range(3))
def test_class_circle_loss_matches_reference(seed):
    torch.manual_seed(seed)
    features, weights, labels = torch.randn(4, 5, requires_grad=True), torch.randn(3, 5), [2, 0, 1, 2]
    anchor_losses = []
    for feature, label in zip(features, labels, strict=True):
        similarities = [compute_cosine(feature, weight) for weight in weights]
        negatives = similarities[:label] + similarities[label + 1 :]
        anchor_losses.append(compute_anchor_loss([similarities[label]], negatives, 0.35, 64))
    actual = class_circle_loss(features, weights, torch.tensor(labels), 0.35, 64)
    assert_same_value_and_gradient(actual, sum(anchor_losses) / 4, features)


def test_pair_circle_loss_matches_closed_form_for_parallel_and_orthogonal_features():
    features = torch.tensor([[1.0, 0.0], [1.0, 0.0], [0.0, 1.0]])
    expected = math.log1p(math.exp(-8 * 0.25 * 0.25 + 8 * 0.25 * -0.25))
    assert pair_circle_loss(features, torch.tensor([0, 0, 1]), 0.25, 8).item() == pytest.approx(expected)


@pytest.mark.parametrize("labels", [[0, 0, 1, 2], [0, 1, 2, 3], [0, 0, 0, 0]])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_pair_circle_loss_is_finite_at_scale_256_with_duplicates_in_half_precision(labels, dtype):
    features = torch.randn(1, 8).repeat(4, 1).to(dtype).requires_grad_()
    loss = pair_circle_loss(features, torch.tensor(labels), 0.25, 256)
    loss.backward()
    assert loss.isfinite() and features.grad.isfinite().all()

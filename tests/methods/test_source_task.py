import pytest
import torch

from reid.augment.policy import Policy
from reid.losses.circle import class_circle_loss, pair_circle_loss
from reid.run.builders import build_source_task


@pytest.mark.parametrize("circle", ["pair", "class", "none"])
def test_forward_returns_smoothed_cross_entropy_and_weighted_circle_loss(
    make_network, make_store, make_tiny_config, circle
):
    network, config = make_network(), make_tiny_config(**{"loss.circle": circle})
    task = build_source_task(config, network, make_store(labelled=True), Policy())
    weights = task.classifier.weight.data.normal_(std=0.2)
    features, labels = torch.randn(4, network.training_feature_dim), torch.tensor([0, 0, 5, 5])
    cross_entropy = 0
    for logits, label in zip(features @ weights.T, labels, strict=True):
        for identity in range(6):
            smoothed_target = 0.9 * (identity == label) + 0.1 / 6
            log_probability = torch.log(logits[identity].exp() / logits.exp().sum())
            cross_entropy -= smoothed_target * log_probability / 4
    expected = {
        "pair": {"circle": 0.03 * pair_circle_loss(features, labels, 0.25, 64)},
        "class": {"circle": 0.03 * class_circle_loss(features, weights, labels, 0.35, 64)},
        "none": {},
    }
    torch.testing.assert_close(task(features, labels), {"cross_entropy": cross_entropy, **expected[circle]})

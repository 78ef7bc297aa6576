import pytest

from reid import Policy, Step, SubPolicy
from reid.run.preparation import open_job
from reid.run.stages import train_policy_evaluator


def test_compute_original_cost_equals_error_rate_of_best_view(search_source, search_overrides, tmp_path, rng):
    with open_job("search", tmp_path, "demo", search_overrides, stage_names=["search"], source=search_source) as job:
        evaluator = train_policy_evaluator(job, 0)
    inverted_accuracy, clean_accuracy = (
        (evaluator._compute_logits(images).argmax(1) == evaluator.labels).float().mean()
        for images in (1 - evaluator.images, evaluator.images)
    )
    invert_policy = Policy((SubPolicy((Step("Invert", 1, 0),)),))
    assert evaluator.compute_original_cost(invert_policy, rng) == pytest.approx(1 - inverted_accuracy)
    assert evaluator.compute_original_cost(Policy(), rng) == pytest.approx(1 - clean_accuracy)
    assert clean_accuracy > 2 * inverted_accuracy

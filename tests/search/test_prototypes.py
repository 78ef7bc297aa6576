import numpy as np
import pytest
import torch
from torch.nn import functional as F

from reid.augment.policy import Policy, Step, SubPolicy
from reid.models.embedding import embed_store, recompute_norm_statistics
from reid.search.prototypes import TEMPERATURE, build_prototype_evaluator


@pytest.fixture
def build_evaluator(make_network, make_store, rng):
    network, store = make_network(), make_store(10, 5)
    recompute_norm_statistics(network, store.iter_batches())
    features = embed_store(network, store)

    def build(pseudo_labels):
        sizes = {"max_identity_count": 100, "held_out_count": 100}
        evaluator = build_prototype_evaluator(network, store, features, pseudo_labels, **sizes, margin=0.4, rng=rng)
        all_images = store.get_images(np.arange(len(store))).flatten(1)
        return evaluator, features, torch.cdist(evaluator.images.flatten(1), all_images).argmin(1).numpy()

    return build


def test_prototypes_are_cluster_means_without_held_out_images_or_outliers(build_evaluator):
    pseudo_labels = np.arange(50) // 5 - 1  # the first person's images are outliers
    evaluator, features, held_out_indices = build_evaluator(pseudo_labels)
    is_kept = ~np.isin(np.arange(50), held_out_indices)
    prototypes = F.normalize(torch.stack([features[is_kept & (pseudo_labels == label)].mean(0) for label in range(9)]))
    labels = torch.from_numpy(pseudo_labels[held_out_indices])
    expected_loss = F.cross_entropy(features[held_out_indices] @ prototypes.T / TEMPERATURE, labels)
    assert len(held_out_indices) == 9 * 2 and torch.equal(evaluator.labels, labels)
    assert evaluator.clean_loss == pytest.approx(float(expected_loss), rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("pseudo_labels", [np.arange(50) // 5, np.full(50, -1)], ids=["clusters", "no clusters"])
def test_destructive_operation_raises_loss_more_than_mild_one(pseudo_labels, build_evaluator, rng):
    evaluator, _, _ = build_evaluator(pseudo_labels)
    mild, destructive = (
        evaluator.compute_relative_loss_increase(Policy((SubPolicy((Step(name, 1, magnitude),)),)), rng)
        for name, magnitude in (("Brightness", 0.05), ("Invert", 1))
    )
    assert mild < evaluator.margin < destructive

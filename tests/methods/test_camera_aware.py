import numpy as np
import pytest
import torch
from torch.nn import functional as F

from reid.models.embedding import embed_batches
from reid.neighbours.clusters import Clustering
from reid.training.loop import fit_method
from reid.training.schedule import Schedule


def test_forward_matches_reference_losses(make_method, make_tiny_config, rng, monkeypatch):
    clusters = np.where(np.arange(48) < 36, np.arange(48) // 6, -1)
    monkeypatch.setattr(Clustering, "__call__", lambda *arguments: clusters)
    method = make_method("camera_aware", **{"proxies.hard_negatives": 3})
    method.begin_round(0, 1, rng)
    indices, cameras, memory = np.array([0, 1, 7, 20, 35, 40]), method.target.cameras, method.memory.slots
    losses, features = method(method.load_batch(indices, rng))

    proxies = {
        (cluster, camera): F.normalize(memory[(clusters == cluster) & (cameras == camera)].mean(0), dim=0)
        for cluster in range(6)
        for camera in (0, 1)
    }
    exemplar_terms, camera_terms, neighbourhood_terms = [], [], []
    for index, feature in zip(indices, features.detach(), strict=True):
        cluster, camera, is_outlier = clusters[index], cameras[index], clusters[index] < 0
        slots = [slot for slot in range(48) if slot == index or clusters[slot] != cluster or is_outlier]
        exemplar_terms.append(-(memory[slots] @ feature / 0.05).log_softmax(0)[slots.index(index)])
        if is_outlier:
            continue
        scores = {key: torch.exp(proxy @ feature / 0.07) for key, proxy in proxies.items()}
        same_camera_sum = sum(scores[proxy_cluster, camera] for proxy_cluster in range(6))
        camera_terms.append(-torch.log(scores[cluster, camera] / same_camera_sum))
        positive_scores = [scores.pop((cluster, proxy_camera)) for proxy_camera in (0, 1)]
        hard_negative_scores = sorted(scores.values())[-3:]
        partition = sum(positive_scores) + sum(hard_negative_scores)
        neighbourhood_terms += [-torch.log(score / partition) for score in positive_scores]
    settings = make_tiny_config().adapt.proxies
    expected = {
        "exemplar": settings.exemplar_weight * np.mean(exemplar_terms),
        "camera": settings.camera_weight * np.mean(camera_terms),
        "neighbourhood": np.mean(neighbourhood_terms),
    }
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "clusters",
    [np.full(48, -1), np.where(np.arange(48) < 4, 0, -1), np.zeros(48, int), np.arange(48)],
    ids=["only outliers", "one small cluster", "one cluster", "only singletons"],
)
def test_fit_method_yields_finite_features_for_degenerate_clustering(make_method, clusters, monkeypatch):
    monkeypatch.setattr(Clustering, "__call__", lambda *arguments: clusters)
    method = make_method("camera_aware")
    network = fit_method(method, Schedule(4, 2, "adam", 1e-3, 1, 0, 0, "cosine"), 0, "test")
    assert embed_batches(network, method.target.iter_batches()).isfinite().all()


def test_after_step_updates_teacher_as_moving_average_of_network(make_method, rng):
    method = make_method("camera_aware", steps=100, **{"proxies.teacher_span": 0.1})
    batch = method.load_batch(method.begin_round(0, 2, rng).batch_indices[0], rng)
    initial_weight = method.teacher.backbone.conv1.weight.clone()
    method.network.backbone.conv1.weight.data += 1
    _, features = method(batch)
    method.after_step(batch, features.detach())
    torch.testing.assert_close(method.teacher.backbone.conv1.weight, initial_weight + 0.1)

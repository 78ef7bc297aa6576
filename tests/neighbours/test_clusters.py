import numpy as np
import pytest
import torch
from torch.nn import functional as F

from reid.neighbours.clusters import OUTLIER, Clustering, describe_clusters


def test_clustering_recovers_identities_despite_camera_bias(make_features):
    features, labels = make_features(12, 16, noise=0.2)
    cameras = np.arange(len(labels)) % 4
    biased_features = F.normalize(features + 2 * F.normalize(torch.randn(4, 32))[cameras])
    clustering = Clustering(14, 4, 0.5, 4)
    np.testing.assert_array_equal(clustering(biased_features, cameras), labels)
    assert describe_clusters(clustering(biased_features, cameras * 0))["clusters"] != 12


@pytest.mark.parametrize("features", [torch.ones(60, 8), torch.eye(60), torch.ones(12, 8)])
def test_clustering_limits_cluster_size_for_degenerate_features(features):
    labels = Clustering(20, 6, 0.9, 4)(F.normalize(features), np.zeros(len(features), dtype=int))
    assert len(labels) == len(features) and describe_clusters(labels)["largest_cluster"] <= 0.5


def test_clustering_reduces_eps_if_one_cluster_dominates(make_features):
    features, _ = make_features(8, 10, noise=0.7)
    labels = Clustering(20, 6, 0.95, 4)(features, np.zeros(80, dtype=int))
    assert labels.max() >= 2 and np.mean(labels == OUTLIER) < 0.5

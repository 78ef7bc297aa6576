import numpy as np
import pytest
import torch
from torch.nn import functional as F


@pytest.fixture
def make_features():
    def make_identity_features(identity_count, images_per_identity, noise, feature_dim=32):
        """Return unit features scattered by `noise` around one centre per identity, and their identity labels."""
        ids = np.arange(identity_count * images_per_identity) // images_per_identity
        centres = torch.randn(identity_count, feature_dim)
        return F.normalize(centres[ids] + noise * torch.randn(len(ids), feature_dim)), ids

    return make_identity_features


@pytest.fixture
def compute_dense_jaccard():
    def compute_jaccard_distances(distances, k1, k2):
        """Return the k-reciprocal Jaccard distances (N, N) for squared `distances` (N, N), by the definition."""
        rankings = distances.argsort(1)

        def find_reciprocal_set(i, k):
            return {j for j in rankings[i, : k + 1] if i in rankings[j, : k + 1]}

        encoding = np.zeros_like(distances)
        for i in range(len(distances)):
            reciprocal_set = find_reciprocal_set(i, k1)
            half_k_sets = [find_reciprocal_set(j, round(k1 / 2)) for j in reciprocal_set]
            expansions = [subset for subset in half_k_sets if len(subset & reciprocal_set) > 2 / 3 * len(subset)]
            members = list(reciprocal_set.union(*expansions))
            encoding[i, members] = np.exp(-distances[i, members]) / np.exp(-distances[i, members]).sum()
        encoding = encoding[rankings[:, :k2]].mean(1)
        return 1 - np.minimum(encoding[:, None], encoding).sum(2) / np.maximum(encoding[:, None], encoding).sum(2)

    return compute_jaccard_distances

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from reid.evaluation.diagnostics import compute_effective_dimensions, diagnose_features


def test_diagnose_features_matches_reference_loops():
    cameras = np.arange(480) % 4
    features, augmented_features = (F.normalize(torch.randn(480, 4)) for _ in range(2))
    knn_sets, augmented_knn_sets = (
        [set((view @ row).argsort(descending=True)[1:11].tolist()) for row in view]
        for view in (features, augmented_features)
    )
    is_cross_camera = [cameras[i] != cameras[j] for i, knn_set in enumerate(knn_sets) for j in knn_set]
    overlaps = [len(first & second) / 10 for first, second in zip(knn_sets, augmented_knn_sets, strict=True)]
    diagnostics = diagnose_features(features, augmented_features, cameras)
    assert diagnostics["cross_camera"] == pytest.approx(np.mean(is_cross_camera), abs=1e-3)
    assert diagnostics["view_agreement"] == pytest.approx(np.mean(overlaps), abs=1e-3)
    assert diagnostics["cross_camera_by_chance"] == pytest.approx(360 / 479)


def test_compute_effective_dimensions_ignores_constant_dimensions():
    assert compute_effective_dimensions(F.pad(torch.randn(20_000, 5), (0, 9))) == pytest.approx(5, abs=0.02)

import numpy as np
import torch
from sklearn.decomposition import PCA

from reid.report.feature_plot import project_features


def test_project_features_matches_scikit_learn_up_to_sign(rng):
    features = rng.normal(1, np.linspace(3, 1, 12), (40, 12))
    expected = PCA(2).fit_transform(features)
    np.testing.assert_allclose(np.abs(project_features(torch.from_numpy(features))), np.abs(expected), atol=1e-8)

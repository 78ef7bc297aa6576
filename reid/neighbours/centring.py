"""The removal of camera bias from features."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from reid.runtime.device import to_device

PRIOR_ROW_COUNT = 5


def centre_by_camera(features: Tensor, cameras: np.ndarray) -> Tensor:
    """Return the unit `features` (N, D) minus the mean feature of each one's camera in `cameras` (N,), renormalised."""
    centred_features = features.clone()
    for camera in np.unique(cameras):
        rows = to_device(np.flatnonzero(cameras == camera), features.device)
        centred_features[rows] -= features[rows].mean(0)
    return F.normalize(centred_features, out=centred_features)


def centre_with_shrinkage(features: np.ndarray, cameras: np.ndarray) -> np.ndarray:
    """Return `features` (N, D) as unit rows, without their overall mean and the mean of each of `cameras` (N,).

    The mean of a few rows describes their people rather than their camera. Unlike `centre_by_camera`, this function
    therefore shrinks each mean as if PRIOR_ROW_COUNT more rows were at zero.
    """
    centred_features = F.normalize(torch.from_numpy(features)).numpy()
    for groups in (np.zeros_like(cameras), cameras):
        means = sum_by_label(centred_features, groups) / (np.bincount(groups)[:, None] + PRIOR_ROW_COUNT)
        centred_features -= means.astype(np.float32)[groups]
    return F.normalize(torch.from_numpy(centred_features)).numpy()


def sum_by_label(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the sums (L, D) of the rows of `values` (N, D) that have each of `labels` (N,), which run from 0."""
    return sparse.csr_array((np.ones(len(labels), values.dtype), (labels, np.arange(len(labels))))) @ values

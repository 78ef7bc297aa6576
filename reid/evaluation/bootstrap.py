"""Bootstrap confidence intervals. Identities are resampled, since the images of one identity are not independent."""

import numpy as np
from numpy.typing import ArrayLike


def sample_identity_weights(identity_count: int, sample_count: int = 500) -> np.ndarray:
    """Return (sample_count, identity_count): how often each identity occurs in each bootstrap sample."""
    sampled_ids = np.random.default_rng(0).integers(identity_count, size=(sample_count, identity_count))
    return np.stack([np.bincount(sample, minlength=identity_count) for sample in sampled_ids]).astype(float)


def compute_confidence_interval(estimates: ArrayLike) -> list[float]:
    """Return the 95% percentile interval of the bootstrap `estimates`, as [lower, upper]."""
    return np.quantile(np.asarray(estimates), [0.025, 0.975]).tolist()

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from reid.evaluation.diagnostics import diagnose_features
from reid.evaluation.verdict import assess_adaptation

IDS, CAMERAS = np.arange(480) // 12, np.arange(480) % 4


def make_diagnostics(identity_scale=1.0, camera_scale=0.0, noise=0.5, feature_dim=32):
    """Return the diagnostics of features that are a weighted sum of an identity term, a camera term and noise."""
    signal = identity_scale * torch.randn(40, feature_dim)[IDS] + camera_scale * torch.randn(4, feature_dim)[CAMERAS]
    return diagnose_features(*(F.normalize(signal + noise * torch.randn_like(signal)) for _ in range(2)), CAMERAS)


GAIN, NO_CHANGE, LOSS = [0.01, 0.2], [-0.01, 0.2], [-0.2, -0.01]


def make_margins(*intervals):
    return {
        scale: {"groups": 50, "before": 1.0, "after": 1 + sum(interval) / 2, "interval": interval}
        for scale, interval in zip(("fine", "coarse"), intervals, strict=False)
    }


@pytest.mark.parametrize(
    ("intervals", "expected"),
    [
        ((NO_CHANGE, GAIN), "improved"),
        ((NO_CHANGE, NO_CHANGE), "unclear"),
        ((LOSS, GAIN), "unclear"),
        ((LOSS, NO_CHANGE), "worse"),
        ((), "unclear"),
    ],
)
def test_outcome_follows_margins_even_if_diagnostics_improve(intervals, expected):
    margins = make_margins(*intervals)
    verdict = assess_adaptation(make_diagnostics(camera_scale=0.5, noise=1.2), make_diagnostics(), margins)
    assert (verdict["outcome"], verdict["margins"]) == (expected, margins)


def test_collapse_is_worse_without_evidence_of_improvement():
    verdict = assess_adaptation(make_diagnostics(noise=1.5), make_diagnostics(noise=0.001, feature_dim=3), {})
    assert (verdict["outcome"], verdict["flags"]) == ("worse", ["collapse"])


def test_increased_camera_bias_is_flagged():
    verdict = assess_adaptation(make_diagnostics(), make_diagnostics(camera_scale=3, noise=0.1), {})
    assert "follows_camera" in verdict["flags"]


def test_random_features_are_never_improved():
    before, after = make_diagnostics(identity_scale=0), make_diagnostics(identity_scale=0)
    verdict = assess_adaptation(before, after, make_margins(GAIN, GAIN))
    assert (verdict["outcome"], verdict["flags"]) == ("unclear", ["unsteady"])

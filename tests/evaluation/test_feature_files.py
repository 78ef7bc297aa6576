import numpy as np
import pytest

from reid import ReidError, pipeline


@pytest.fixture
def evaluate_feature_file(tmp_path):
    def evaluate_arrays(camera_rule=True, **changes):
        arrays = {"query_features": [[1, 0]], "query_ids": [5], "query_cameras": [1], "gallery_ids": [-1, 0, 5, 5]}
        arrays |= {"gallery_features": [[1, 0], [1, 0.2], [1, 0.1], [1, 0.3]], "gallery_cameras": [2, 2, 1, 2]}
        np.savez(
            tmp_path / "features.npz", **{key: value for key, value in (arrays | changes).items() if value is not None}
        )
        return pipeline.evaluate(features=tmp_path / "features.npz", camera_rule=camera_rule)

    return evaluate_arrays


def test_evaluate_drops_junk_and_counts_distractors(evaluate_feature_file):
    assert evaluate_feature_file()["mAP"] == evaluate_feature_file(query_ids=[5.0], query_cameras=["1"])["mAP"] == 50
    assert evaluate_feature_file(camera_rule=False)["mAP"] == pytest.approx(100 * (1 + 2 / 3) / 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"query_features": [[np.nan, 0]]}, "query_features holds NaN"),
        ({"query_features": [[1, 0, 0]]}, "3 columns"),
        ({"gallery_ids": [1]}, "gallery_ids has 1 values"),
        ({"gallery_cameras": None}, "lacks gallery_cameras"),
        ({"gallery_cameras": [1, 1, 1, 1]}, "no-camera-rule"),
        ({"gallery_cameras": [2, 2, 1, np.nan]}, "gallery_cameras holds nan in row 3"),
        ({"query_ids": [5.5]}, "query_ids holds 5.5"),
        ({"query_ids": np.float32([2**25])}, "holds exactly"),
        ({"query_cameras": ["01"]}, "differ only in spelling.*01, 1"),
        ({"gallery_ids": ["-1", "0", "5", "5.0"]}, "differ only in spelling"),
        ({"query_ids": ["x" * 100_000]}, "longer than 256"),
        ({"query_ids": np.array([{}])}, "Python objects"),
        ({"query_ids": [9]}, "nothing to score"),
    ],
)
def test_evaluate_names_cause_for_invalid_feature_file(evaluate_feature_file, changes, message):
    with pytest.raises(ReidError, match=message):
        evaluate_feature_file(**changes)

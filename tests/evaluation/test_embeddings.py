import pytest

from reid import ReidError, pipeline


def test_saved_embeddings_give_same_results_as_model(model_path, target, tmp_path):
    pipeline.embed(model_path, target, tmp_path / "all.npz")
    assert pipeline.evaluate(features=tmp_path / "all.npz") == pipeline.evaluate(model_path, target)
    euclidean_scores = pipeline.evaluate(model_path, target, metric="euclidean")
    assert pipeline.evaluate(features=tmp_path / "all.npz", metric="euclidean")["mAP"] == euclidean_scores["mAP"]
    assert euclidean_scores["mAP"] != pipeline.evaluate(model_path, target)["mAP"]
    thresholds = (
        pipeline.threshold(features=tmp_path / "all.npz", rate=0.1),
        pipeline.threshold(model_path, target, rate=0.1),
    )
    assert thresholds[0]["threshold"] == pytest.approx(thresholds[1]["threshold"], abs=1e-5)
    assert pipeline.index(features=tmp_path / "all.npz", out=tmp_path / "index")["images"] == 16
    with pytest.raises(ReidError, match=r"must end in \.npz"):
        pipeline.embed(model_path, target, model_path)

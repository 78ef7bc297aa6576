import pytest

from reid import ReidError, pipeline
from reid.runtime.device import Runtime


def test_check_resources_rejects_memory_bank_larger_than_device(target, tmp_path, monkeypatch, recipe):
    monkeypatch.setattr(Runtime, "memory_bytes", 1000)
    with pytest.raises(ReidError, match=r"48 images x 128 needs [\d.]+ GiB"):
        pipeline.adapt(target, tmp_path / "run", config=recipe)
    assert not (tmp_path / "run").exists()


def test_check_resources_rejects_paper_recipe_on_11_gb_device(source, target, tmp_path, monkeypatch):
    monkeypatch.setattr(Runtime, "memory_bytes", 11 * 10**9)
    overrides = {"precision": "float32", "model.weights": "none"}
    with pytest.raises(ReidError, match=r"adapt\.batch 128 and adapt\.source_batch 128 needs at least 1[345]\.\d GiB"):
        pipeline.run(source, target, tmp_path / "run", config="paper", overrides=overrides)
    assert not any(tmp_path.iterdir())

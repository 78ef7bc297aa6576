from contextlib import suppress

import pytest
import torch

from reid import ReidError
from reid.run.preparation import open_job


@pytest.mark.parametrize("key", ["model.backbone", "adapt.method", "loss.name"])
def test_open_job_rejects_unknown_component_name(key, source, make_recipe, tmp_path):
    recipe = make_recipe("cpu", {key: "uninstalled"})
    with (
        pytest.raises(ReidError, match=f"{key} must be one of .*, not 'uninstalled'"),
        open_job("train", tmp_path / "run", recipe, None, stage_names=["train"], source=source),
    ):
        pass
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_open_job_enables_deterministic_algorithms_only_within_job(
    is_interrupted, source, recipe, tmp_path, monkeypatch
):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    with (
        suppress(KeyboardInterrupt),
        open_job("train", tmp_path, recipe, {"deterministic": True}, stage_names=["train"], source=source),
    ):
        assert torch.are_deterministic_algorithms_enabled() and not torch.backends.cudnn.benchmark
        if is_interrupted:
            raise KeyboardInterrupt
    assert not torch.are_deterministic_algorithms_enabled() and torch.backends.cudnn.benchmark

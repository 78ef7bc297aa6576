import pytest
import torch

from reid import ReidError, pipeline
from reid.models.model_file import load_model


def test_adapt_keeps_weights_of_frozen_layers_only(target, model_path, make_recipe, tmp_path):
    recipe = make_recipe(changes={"adapt.frozen_layers": 3, "report.pictures": False})
    pipeline.adapt(target, tmp_path, model=model_path, config=recipe)
    before, after = (
        load_model(path).backbone.group_parameters_by_depth() for path in (model_path, tmp_path / "model.safetensors")
    )
    is_unchanged = [all(map(torch.equal, *layers)) for layers in zip(before, after, strict=True)]
    assert is_unchanged == [True, True, True, False, False, False]


def test_run_refuses_freezing_all_layers_before_training(source, target, recipe, tmp_path):
    with pytest.raises(ReidError, match=r"adapt\.frozen_layers must be below the backbone's 6 layers; got 6"):
        pipeline.run(source, target, tmp_path / "run", config=recipe, overrides={"adapt.frozen_layers": 6})
    assert not (tmp_path / "run").exists()

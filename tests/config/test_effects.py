import pytest

from reid import pipeline
from reid.utils.errors import ReidError


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ({"model.height": 128}, "decides it, as 32"),
        ({"model.weights": "imagenet"}, "decides it"),
        ({"adapt.paper.neighbours": 20}, "adapt.method is camera_aware"),
        ({"adapt.clusters.k1": 10, "adapt.method": "exemplar"}, "adapt.method is exemplar"),
        ({"adapt.clusters.eps": 0.4, "adapt.neighbourhood": False}, "adapt.neighbourhood is false"),
        ({"loss.circle_weight": 5}, "does not train on a source"),
        ({"train.steps": 5}, "does not train on a source"),
        ({"search.trials": 5}, "does not search"),
        ({"adapt.source_batch": 8}, "no --source"),
        ({"adapt.policy_share": 1}, "no --policy"),
        ({"data.source_layout": "id"}, "no --source"),
    ],
)
def test_adapt_rejects_override_without_effect(overrides, reason, model_path, target, recipe, tmp_path):
    unused_key = next(iter(overrides))
    with pytest.raises(ReidError, match=f"{unused_key} has no effect here: .*{reason}"):
        pipeline.adapt(target, tmp_path / "run", model=model_path, config=recipe, overrides=overrides)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("key", ["adapt.steps", "loss.class_margin", "evaluate.target_statistics"])
def test_train_rejects_override_without_effect(key, source, recipe, tmp_path):
    with pytest.raises(ReidError, match=f"{key} has no effect"):
        pipeline.train(source, tmp_path, config=recipe, overrides={key: True if "evaluate" in key else 1})


def test_adapt_applies_loss_settings_with_source_batches(model_path, source, target, recipe, tmp_path):
    for weight in (1, 5):
        overrides = {"adapt.source_batch": 8, "loss.circle_weight": weight, "model.height": 32}
        pipeline.adapt(
            target, tmp_path / str(weight), source=source, model=model_path, config=recipe, overrides=overrides
        )
    assert (tmp_path / "1/model.safetensors").read_bytes() != (tmp_path / "5/model.safetensors").read_bytes()

"""Each family of backbone, from another tool's file to an adapted model."""

import json

import numpy as np
import pytest
import torch
import yaml
from foreign_checkpoints import make_fastreid_state, make_osnet_state, make_transreid_state, save_timm_model

from reid import Model, pipeline
from reid.augment.policy import Policy
from reid.config.loading import load_config
from reid.models.loading import resolve_model
from reid.models.model_file import load_model
from reid.run import stages
from reid.run.settings import load_run_settings
from reid.utils.errors import ReidError

STATE_FACTORIES = {
    "osnet": make_osnet_state,
    "osnet_ain": lambda: make_osnet_state("osnet_ain_x0_25"),
    "fastreid": lambda: make_fastreid_state(non_local_counts=[0, 1, 0, 0], gem=True),
    "transreid": make_transreid_state,
}
SMALL_RUN = {
    "device": "cpu",
    "precision": "float32",
    "report.pictures": False,
    "search": {"trials": 2, "images": 8, "keep": 2, "splits": 1, "names": ["Brightness", "Blur", "Zoom"]},
    "adapt": {"steps": 2, "rounds": 1, "batch": 8},
}
SMALL_SIZE = {"model.height": 32, "model.width": 16}


@pytest.fixture
def write_checkpoint(tmp_path):
    def write(origin):
        if origin not in STATE_FACTORIES:
            return save_timm_model(tmp_path, origin)[0]
        torch.save(STATE_FACTORIES[origin](), tmp_path / "weights.pth")
        return tmp_path / "weights.pth"

    return write


def mark_slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("origin", "overrides", "optimizer", "feature_dim"),
    [
        ("osnet", SMALL_SIZE, "adam", 4 * 128 + 512),
        ("fastreid", SMALL_SIZE, "adam", 3 * 32),
        ("test_vit", SMALL_SIZE, "adamw", 64),
        mark_slow("transreid", {}, "adamw", 64),
        mark_slow("test_efficientnet", SMALL_SIZE, "adam", 3 * 256),
        mark_slow("osnet", SMALL_SIZE | {"report.pictures": True}, "adam", 4 * 128 + 512),
        mark_slow("test_vit", SMALL_SIZE | {"adapt.method": "exemplar", "report.pictures": True}, "adamw", 64),
        mark_slow("osnet_ain", SMALL_SIZE | {"adapt.method": "exemplar", "model.bands": [1]}, "adam", 512),
    ],
)
def test_family_loads_adapts_saves_reloads_and_embeds(
    origin, overrides, optimizer, feature_dim, write_checkpoint, target, tmp_path
):
    checkpoint, run = write_checkpoint(origin), tmp_path / "run"
    results = pipeline.adapt(target, run, model=checkpoint, overrides=SMALL_RUN | overrides)
    assert {"source_only", "adapted", "verdict"} <= results.keys()
    assert load_config(run / "config.yaml").adapt.optimizer == optimizer
    assert len(json.loads((run / "search.json").read_text())["costs"][0]) == 2
    last_metrics = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])
    assert {"exemplar", "camera", "neighbourhood"} <= last_metrics.keys()

    before, after = (load_model(run / name) for name in ("source.safetensors", "model.safetensors"))
    assert before.has_imported_head and not after.has_imported_head and not after.architecture.options.get("relu")
    expected_size = (32, 16) if overrides else before.architecture.size
    assert (after.architecture.mean, after.architecture.size) == (before.architecture.mean, expected_size)
    changes = [
        (new - old).abs().max() for old, new in zip(*(n.backbone.parameters() for n in (before, after)), strict=True)
    ]
    assert 0 < max(changes) < 0.01  # trained, from the imported weights
    images = sorted(target.rglob("*.jpg"))[:3]
    features = Model(run / "model.safetensors").embed(images)
    assert features.shape == (3, feature_dim) and np.allclose(np.linalg.norm(features, axis=1), 1)
    assert pipeline.evaluate(run / "model.safetensors", target)["mAP"] == pytest.approx(results["adapted"]["mAP"])
    assert pipeline.report(run).is_file()


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["osnet_ain", "fastreid", "transreid", "test_efficientnet"])
def test_checkpoint_exports_to_onnx(origin, write_checkpoint, tmp_path):
    pytest.importorskip("onnxruntime")
    assert min(pipeline.export(write_checkpoint(origin), tmp_path / "model.onnx").values()) > 0.9999


@pytest.mark.slow
def test_interrupted_run_resumes_from_stored_settings_to_same_model(write_checkpoint, target, tmp_path, monkeypatch):
    checkpoint, overrides = write_checkpoint("fastreid"), SMALL_RUN | SMALL_SIZE
    pipeline.adapt(target, tmp_path / "whole", model=checkpoint, overrides=overrides)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stages, "write_search_figures", interrupt)
        pipeline.adapt(target, tmp_path / "resumed", model=checkpoint, overrides=overrides)
    pipeline.adapt(target, tmp_path / "resumed", model=checkpoint)
    assert (tmp_path / "whole/model.safetensors").read_bytes() == (tmp_path / "resumed/model.safetensors").read_bytes()


def test_checkpoint_serves_commands_that_only_embed(write_checkpoint, target, tmp_path, run_cli):
    checkpoint, query = write_checkpoint("fastreid"), next((target / "bounding_box_test").iterdir())
    code, output, messages = run_cli("evaluate", "--model", checkpoint, "--data", target, "--json")
    assert code == 0 and json.loads(output)["mAP"] > 0 and "FastReID's resnet10, for images of 384 x 128" in messages
    assert run_cli("index", "--model", checkpoint, "--data", target, "--out", tmp_path / "index")[0] == 0
    code, output, _ = run_cli("match", "--model", checkpoint, "--index", tmp_path / "index", query)
    assert code == 0 and query.name in output


def test_search_takes_a_model_in_place_of_a_source(model_path, target, recipe, tmp_path):
    policy = pipeline.search(target=target, out=tmp_path / "run", model=model_path, config=recipe)
    assert policy == Policy.load(tmp_path / "run/policy.json")
    assert not (tmp_path / "run/metrics.jsonl").exists()  # no child model was trained
    with pytest.raises(ReidError, match="either --source, or --model and --target"):
        pipeline.search(out=tmp_path / "other", model=model_path)


@pytest.mark.slow
def test_policy_is_searched_by_default_only_for_an_imported_model(model_path, write_checkpoint, target, tmp_path):
    overrides = {key: value for key, value in SMALL_RUN.items() if key != "search"}
    pipeline.adapt(target, tmp_path / "own", model=model_path, overrides=overrides)
    pipeline.adapt(target, tmp_path / "searched", model=model_path, policy="searched", overrides=SMALL_RUN)
    checkpoint = write_checkpoint("fastreid")
    pipeline.adapt(target, tmp_path / "none", model=checkpoint, policy="none", overrides=overrides | SMALL_SIZE)
    assert [path.parent.name for path in tmp_path.glob("*/search.json")] == ["searched"]


@pytest.mark.parametrize(
    ("origin", "overrides", "message"),
    [
        ("osnet", {"model.backbone": "resnet18", "model.bands": [0, 0, 0, 1]}, "decides it, as osnet_x0_25"),
        ("osnet", {"search.steps": 5}, "no child model is trained"),
        ("transreid", SMALL_SIZE, r"other shapes \(model.pos_embed"),
    ],
)
def test_setting_that_contradicts_checkpoint_is_refused(origin, overrides, message, write_checkpoint, target, tmp_path):
    with pytest.raises(ReidError, match=message):
        pipeline.adapt(target, tmp_path / "run", model=write_checkpoint(origin), overrides=overrides)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("origin", "backbone", "rate"), [("osnet", "osnet_x0_25", 1.5e-3), ("test_vit", "timm/test_vit", 1e-4)]
)
def test_checkpoint_starts_source_training_as_model_weights(origin, backbone, rate, write_checkpoint, source, tmp_path):
    checkpoint = write_checkpoint(origin)
    overrides = {"model.backbone": backbone, "model.weights": checkpoint, "train.steps": 1, "train.batch": 8}
    pipeline.train(
        source, tmp_path / "run", config="cpu", overrides=overrides | SMALL_SIZE | {"report.pictures": False}
    )
    initial, trained = (
        list(resolve_model(path).network.backbone.parameters())[-1]
        for path in (checkpoint, tmp_path / "run/model.safetensors")
    )
    assert 0 < (trained - initial).abs().max() < 0.01
    assert load_config(tmp_path / "run/config.yaml").train.rate == rate


def test_checkpoint_replaces_backbone_that_user_recipe_names(write_checkpoint, recipe, tmp_path):
    config, _ = load_run_settings("adapt", tmp_path, recipe, {}, resolve_model(write_checkpoint("test_efficientnet")))
    assert (config.model.backbone, config.model.bands, config.model.height) == ("timm/test_efficientnet", (2, 1), 32)


def test_command_line_accepts_bands_of_an_imported_backbone(write_checkpoint, tmp_path, run_cli):
    arguments = "--model", write_checkpoint("fastreid"), "--target", tmp_path / "absent", "--out", tmp_path / "run"
    code, _, messages = run_cli("adapt", *arguments, "model.bands", "[2, 1]")
    assert code == 2 and "absent" in messages and "model.bands" not in messages


def test_family_defaults_replace_shipped_recipes_but_not_user_settings(tmp_path):
    model = {"model.backbone": "osnet_x0_25"}
    family_rate, cpu_rounds = 1.5e-3, load_config("cpu", model, "osnet").adapt.rounds
    assert cpu_rounds not in (load_config("cpu").adapt.rounds, load_config("default", model, "osnet").adapt.rounds)
    assert load_config("paper", model, "osnet").adapt.rate == family_rate
    assert load_config("demo", model, "osnet").adapt.steps == load_config("demo").adapt.steps
    assert load_config("cpu", model | {"adapt.rate": 0.1}, "osnet").adapt.rate == 0.1
    for base in ({"base": "cpu"}, {}):
        (tmp_path / "mine.yaml").write_text(yaml.safe_dump(base | {"adapt": {"rate": 0.2}}))
        config = load_config(tmp_path / "mine.yaml", model, "osnet")
        assert (config.adapt.rate, config.train.rate, config.adapt.rounds == cpu_rounds) == (
            0.2,
            family_rate,
            bool(base),
        )

import logging
import pickle
import sys
import types

import huggingface_hub
import pytest
import safetensors.torch
import torch
import yaml
from foreign_checkpoints import (
    make_fastreid_state,
    make_osnet_state,
    make_resnet_state,
    make_transreid_state,
    rename,
    save_timm_model,
)
from torch import nn

from reid.models.importers.detection import import_network
from reid.models.loading import resolve_model
from reid.utils.errors import ReidError


@pytest.fixture
def save_checkpoint(tmp_path):
    def save(content, name="weights.pth", **options):
        torch.save(content, tmp_path / name, **options)
        return tmp_path / name

    return save


def assert_same_values(backbone, state, excluded_prefixes):
    """The importers rename tensors, so compare the sorted sums."""
    expected = [value for key, value in state.items() if not key.startswith(excluded_prefixes)]
    assert sorted(float(value.sum()) for value in backbone.state_dict().values()) == sorted(
        float(value.sum()) for value in expected
    )


@pytest.mark.parametrize("name", ["osnet_x0_25", "osnet_x0_5", "osnet_ibn_x0_25", "osnet_ain_x0_25"])
def test_osnet_variant_is_found_from_its_tensors(name, save_checkpoint):
    state = make_osnet_state(name)
    optimizer_state = {"state": {0: {"exp_avg": torch.ones(2)}}}
    content = {"state_dict": rename(state, {"^": "module."}), "optimizer": optimizer_state, "rank1": torch.ones(())}
    network, _ = import_network(save_checkpoint(content))
    assert (network.architecture.backbone, network.architecture.size) == (name, (256, 128))
    assert_same_values(network.backbone, state, "classifier.")
    features = network(torch.rand(2, 3, 64, 32))
    assert network.has_imported_head and features.shape == (2, 512) and features.min() == 0


def test_legacy_osnet_is_read_and_its_training_data_is_named(save_checkpoint):
    state = make_osnet_state(identity_count=1041)
    network, sentences = import_network(save_checkpoint(state, _use_new_zipfile_serialization=False))
    assert_same_values(network.backbone, state, "classifier.")
    assert "MSMT17" in sentences[-1] and "research" in sentences[-1]


@pytest.mark.parametrize(("embedding_dim", "last_stride"), [(0, 2), (12, 1)])
def test_torchreid_resnet_keeps_its_linear_head(embedding_dim, last_stride, save_checkpoint):
    state = make_resnet_state(embedding_dim=embedding_dim, norm=embedding_dim > 0)
    network, _ = import_network(save_checkpoint(state | {"classifier.weight": torch.zeros(5, 12)}))
    assert (network.architecture.last_stride, network.feature_dim) == (last_stride, embedding_dim or 32)
    assert_same_values(network.backbone, state, "classifier.")


@pytest.mark.parametrize(
    ("options", "recipe", "size", "has_gem"),
    [
        ({}, "bagtricks", (256, 128), False),
        ({"non_local_counts": [0, 1, 1, 0]}, "AGW", (256, 128), True),
        ({"non_local_counts": [0, 1, 1, 0], "gem": True}, "SBS", (384, 128), True),
    ],
)
def test_fastreid_recipe_is_inferred_and_stated(options, recipe, size, has_gem, save_checkpoint):
    network, sentences = import_network(save_checkpoint({"model": make_fastreid_state(**options)}))
    architecture = network.architecture
    assert (architecture.size, architecture.ibn, architecture.options["gem"]) == (size, "a", has_gem)
    assert f"assumed from FastReID's {recipe} recipe" in sentences[1]


def test_fastreid_config_beside_checkpoint_replaces_assumptions(save_checkpoint, tmp_path):
    path = save_checkpoint({"model": make_fastreid_state()})
    model = {"BACKBONE": {"LAST_STRIDE": 2}, "PIXEL_MEAN": [51, 102, 153], "PIXEL_STD": [255] * 3}

    def import_with_pool_layer(name):
        config = {"MODEL": model | {"HEADS": {"POOL_LAYER": name}}, "INPUT": {"SIZE_TEST": [192, 96]}}
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
        return import_network(path)[0].architecture

    architecture = import_with_pool_layer("GeneralizedMeanPooling")
    assert (architecture.size, architecture.last_stride, architecture.mean) == ((192, 96), 2, (0.2, 0.4, 0.6))
    assert architecture.options["gem"]
    with pytest.raises(ReidError, match="pooling layer GlobalMaxPool"):
        import_with_pool_layer("GlobalMaxPool")


@pytest.mark.parametrize(
    ("size", "options"), [((256, 128), {}), ((384, 128), {"conv_stem": True}), ((256, 128), {"stride": 12})]
)
def test_transreid_input_size_and_stem_are_found_from_its_tensors(size, options, save_checkpoint):
    state = make_transreid_state(size, **options)
    network, _ = import_network(save_checkpoint(state))
    assert (network.architecture.size, network.architecture.std) == (size, (0.5, 0.5, 0.5))
    assert options.items() <= network.architecture.options.items()
    assert_same_values(network.backbone, state, ("bottleneck.", "classifier.", "base.fc."))


def test_self_supervised_checkpoint_gives_its_teacher(save_checkpoint):
    student, teacher = (rename(make_transreid_state(), {r"^base\.": "backbone."}) for _ in range(2))
    network, _ = import_network(save_checkpoint({"student": student, "teacher": teacher}))
    assert torch.equal(network.backbone.model.pos_embed, teacher["backbone.pos_embed"])


@pytest.mark.parametrize(("name", "size"), [("test_efficientnet", None), ("test_vit", (160, 160))])
def test_timm_model_gives_timm_features(name, size, tmp_path):
    path, model = save_timm_model(tmp_path, name)
    network, sentences = import_network(path, size)
    images = torch.rand(2, 3, *network.architecture.size)
    normalized = (images - torch.tensor([0.4, 0.5, 0.6]).view(3, 1, 1)) / torch.tensor([0.2, 0.3, 0.4]).view(3, 1, 1)
    torch.testing.assert_close(network(images), model.forward_head(model.forward_features(normalized), pre_logits=True))
    assert network.architecture.size == (size or (256, 128)) and "ImageNet" in sentences[-1]


def test_timm_weights_that_lack_a_layer_are_refused(tmp_path):
    path, model = save_timm_model(tmp_path, "test_efficientnet")
    safetensors.torch.save_file({key: value for key, value in model.state_dict().items() if key != "bn1.bias"}, path)
    with pytest.raises(ReidError, match=r"does not load as timm's test_efficientnet.*bn1\.bias"):
        import_network(path)


def test_pretrained_name_is_downloaded_from_its_authors_with_its_terms(save_checkpoint, monkeypatch, caplog):
    path, requests = save_checkpoint(make_osnet_state(identity_count=4101)), []
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *arguments, **_: requests.append(arguments) or path)
    monkeypatch.setattr(logging.getLogger("reid"), "propagate", True)
    assert resolve_model("osnet_x0_25_msmt17").network.architecture.backbone == "osnet_x0_25"
    ((repository, file_name),) = requests
    assert repository == "kaiyangzhou/osnet" and file_name.startswith("osnet_x0_25_msmt17_combineall_")
    assert "MSMT17, whose terms restrict it to research" in caplog.text


def test_unknown_or_unreachable_name_is_refused():
    with pytest.raises(ReidError, match=r"no model file osnet\.pth.*osnet_x0_25_msmt17"):
        resolve_model("osnet.pth")
    with pytest.raises(ReidError, match=r"Cannot download.*huggingface\.co/timm/absent\.tag/"):
        resolve_model("timm/absent.tag")


def drop_key(state, dropped_key):
    return {key: value for key, value in state.items() if key != dropped_key}


ONE = torch.ones(1)
UNSUPPORTED_STATES = {
    r"osnet_x0_25, but has missing tensors \(conv5.conv.weight\)": lambda: drop_key(
        make_osnet_state(), "conv5.conv.weight"
    ),
    r"other shapes \(conv5.bn.bias \[1\] for \[128\]\)": lambda: make_osnet_state() | {"conv5.bn.bias": ONE},
    r"NaN or infinite values \(conv5.bn.bias\)": lambda: make_osnet_state() | {"conv5.bn.bias": torch.ones(128) / 0},
    r"FastReID's resnet10.*not supported \(layer1.0.se": lambda: (
        make_fastreid_state() | {"backbone.layer1.0.se.fc": ONE}
    ),
    r"not supported \(b1.norm1.weight": lambda: make_transreid_state() | {"b1.norm1.weight": ONE},
    "each of its training cameras": lambda: make_transreid_state() | {"base.sie_embed": ONE},
    "196 patches.*timm/NAME": lambda: make_transreid_state((224, 224)),
    "malformed": lambda: make_transreid_state() | {"base.pos_embed": ONE},
    "a ResNet inside a model": lambda: {"model": make_resnet_state(), "bottleneck": {"weight": ONE}},
    "an object detector": lambda: {"model": rename(make_resnet_state(), {"^": "backbone."}) | {"rpn.head.weight": ONE}},
    "a CLIP model": lambda: {"image_encoder.proj": ONE},
    "unknown architecture, with the tensors dense.weight": lambda: {"dense.weight": ONE},
}


@pytest.mark.parametrize("message", UNSUPPORTED_STATES)
def test_checkpoint_that_cannot_load_whole_is_refused_with_what_it_is(message, save_checkpoint):
    with pytest.raises(ReidError, match=message):
        resolve_model(save_checkpoint(UNSUPPORTED_STATES[message]()))


@pytest.mark.parametrize("is_zip", [True, False])
def test_truncated_checkpoint_is_refused_as_truncated(is_zip, save_checkpoint):
    path = save_checkpoint(make_resnet_state(), _use_new_zipfile_serialization=is_zip)
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(ReidError, match="truncated or damaged"):
        resolve_model(path)


@pytest.mark.parametrize("is_zip", [True, False])
def test_pickled_detector_is_refused_as_a_detector(is_zip, save_checkpoint, monkeypatch):
    detector_type = type("DetectionModel", (), {"__module__": "ultralytics.nn.tasks"})
    for name in ("ultralytics", "ultralytics.nn", "ultralytics.nn.tasks"):
        monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
    sys.modules["ultralytics.nn.tasks"].DetectionModel = detector_type
    with pytest.raises(ReidError, match=r"is an object detector.*ultralytics\.nn\.tasks\.DetectionModel"):
        resolve_model(save_checkpoint({"model": detector_type()}, _use_new_zipfile_serialization=is_zip))


@pytest.mark.parametrize("is_zip", [True, False])
def test_pickled_object_is_refused_and_never_run(is_zip, save_checkpoint, tmp_path):
    class FileCreator:
        def __reduce__(self):
            return open, (str(tmp_path / "marker"), "w")

    for content in (nn.Linear(2, 2), {"model": FileCreator()}):
        with pytest.raises(ReidError, match=r"holds a pickled Python object.*never run"):
            resolve_model(save_checkpoint(content, _use_new_zipfile_serialization=is_zip))
    (tmp_path / "object.pkl").write_bytes(pickle.dumps(FileCreator()))
    with pytest.raises(ReidError, match="is a Python pickle"):
        resolve_model(tmp_path / "object.pkl")
    assert not (tmp_path / "marker").exists()

import pytest

from reid.config.loading import RECIPE_DIRECTORY, check_individual_settings, flatten_settings, load_config, to_dict
from reid.config.plugins import BACKBONES
from reid.models.backbones.osnet import OSNET_LAYOUTS
from reid.models.backbones.resnet import RESNET_LAYOUTS
from reid.utils.errors import ReidError

NUMERIC_KEYS = [key for key, value in flatten_settings(to_dict(load_config())).items() if type(value) in (int, float)]
NESTED_ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{level}: &a{level} [{f'*a{level - 1}, ' * 9}]\n" for level in range(1, 12)
)


@pytest.mark.parametrize("recipe", sorted(path.stem for path in RECIPE_DIRECTORY.glob("*.yaml")))
def test_load_config_returns_frozen_config_with_all_components_for_shipped_recipe(recipe):
    config = load_config(recipe)
    with pytest.raises(ValueError, match="frozen"):
        config.train.steps = 1
    assert config.model.ibn == "a" and config.loss.circle == "pair"
    assert config.adapt.exemplar and config.adapt.camera and config.adapt.neighbourhood


def test_builtin_backbone_names_equal_layouts():
    assert set(BACKBONES.builtin_names) == {*RESNET_LAYOUTS, *OSNET_LAYOUTS, "vit"}


@pytest.mark.parametrize("key", ["model.backbone", "adapt.method", "loss.name"])
def test_check_individual_settings_rejects_unknown_component_that_load_config_accepts(key):
    assert flatten_settings(to_dict(load_config("cpu", {key: "Uninstalled"})))[key] == "uninstalled"
    with pytest.raises(ReidError, match=f"{key} must be one of .*, not 'uninstalled'"):
        check_individual_settings("cpu", {key: "Uninstalled"})


@pytest.mark.parametrize("key", [key for key in NUMERIC_KEYS if key not in ("seed", "checkpoint_seconds")])
def test_load_config_enforces_upper_bound_of_every_numeric_setting(key):
    with pytest.raises(ReidError, match=f"{key} must be at most"):
        load_config("cpu", {key: "1e10"})


def test_load_config_applies_base_then_recipe_then_overrides(tmp_path):
    (tmp_path / "recipe.yaml").write_text("base: cpu\ntrain:\n  rate: 5e-3\n  steps: 7\nmodel: {ibn: B}")
    config = load_config(tmp_path / "recipe.yaml", {"train.steps": "9", "adapt.camera": "False", "adapt.erasing": "1"})
    assert (config.model.backbone, config.model.ibn) == ("resnet18", "b")
    assert (config.train.rate, config.train.steps) == (0.005, 9)
    assert config.adapt.camera is False and config.adapt.erasing == 1


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("train.stpes", "5", "Did you mean 'train.steps'"),
        ("train.steps", "many", "whole number"),
        ("train.steps", "0", "at least 1"),
        ("train.rate", "nan", "finite"),
        ("train.rate", "0,5", "a number"),
        ("train.batch", "30", "multiple"),
        ("adapt.erasing", "50", "at most 1"),
        ("model.ibn", "c", "one of 'a', 'b' or 'none'"),
        ("train.batch", "1e6", "train.batch must be at most"),
        ("model.channels", "1e5", "model.channels must be at most"),
        ("model.bands", "[0, 0, 0, 100000]", "model.bands must be at most"),
        ("train.steps", True, "whole number"),
        ("train.lr", "0.1", "Did you mean 'train.rate'"),
        ("batch_size", "8", "'train.batch' or 'adapt.batch'"),
        ("model.bands", "[1, 2]", "four whole numbers"),
    ],
)
def test_load_config_names_cause_of_invalid_override(key, value, message):
    with pytest.raises(ReidError, match=message):
        load_config("cpu", {key: value})


def test_load_config_rejects_cyclic_base(tmp_path):
    (tmp_path / "loop.yaml").write_text("base: loop.yaml")
    with pytest.raises(ReidError, match="its own base"):
        load_config(tmp_path / "loop.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: {steps: 5}\ntrain: {rate: 0.1}", "'train' is repeated"),
        ("train: {steps: 5}\ntrain.steps: 6", "train.steps is given twice"),
        ("", "must hold settings"),
        ("seed: 2026-13-45", "seed must be a whole number"),
        ("seed: !!int x", "not valid YAML"),
        pytest.param(NESTED_ALIASES, "aliases expanded", id="nested aliases"),
        ("train: &loop {steps: *loop}", "refers to the value that contains it"),
        pytest.param("seed: " + "[" * 5000, "nested more than", id="deep nesting"),
        pytest.param("".join(f"k{index}: 1\n" for index in range(50_000)), "larger than", id="50,000 keys"),
        pytest.param("".join(f"k{index}: 1\n" for index in range(5000)), "more than 5000 keys", id="5,000 keys"),
    ],
)
def test_load_config_rejects_ambiguous_or_oversized_yaml(text, message, tmp_path):
    (tmp_path / "recipe.yaml").write_text(text)
    with pytest.raises(ReidError, match=message):
        load_config(tmp_path / "recipe.yaml")


def test_load_config_accepts_byte_order_mark_and_crlf(tmp_path):
    (tmp_path / "recipe.yaml").write_bytes("\ufeffbase: CPU\r\ntrain:\r\n  steps: 7\r\n".encode())
    assert load_config(tmp_path / "recipe.yaml") == load_config("cpu", {"train.steps": 7})


def test_load_config_expands_yaml_aliases(tmp_path):
    (tmp_path / "recipe.yaml").write_text("train: &shared {rate: 0.5}\nadapt: {<<: *shared, steps: 1e3}")
    config = load_config(tmp_path / "recipe.yaml")
    assert (config.train.rate, config.adapt.rate, config.adapt.steps) == (0.5, 0.5, 1000)

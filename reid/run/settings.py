"""The requested settings of a run: from its directory, a recipe, a starting model and overrides."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from reid.config.loading import Overrides, apply_overrides, list_user_keys, load_config
from reid.config.plugins import BACKBONES, OSNET_NAMES, RESNET_NAMES, is_plain_resnet
from reid.config.sections import Config, NetworkConfig
from reid.models.architecture import Architecture
from reid.models.backbones.factory import build_backbone
from reid.models.loading import LoadedModel
from reid.run.directory import read_run_record
from reid.run.file_names import CONFIG_FILE
from reid.run.sizing import DURATION_KEYS, INPUT_SIZE_KEYS
from reid.runtime.device import choose_runtime
from reid.runtime.seeds import seed_torch
from reid.utils.errors import ReidError
from reid.utils.files import StrPath
from reid.utils.logger import logger

HEAD_SETTINGS = ("pooling", "bands", "neck", "projection")


def holds_run(directory: Path, command: str) -> bool:
    return read_run_record(directory).get("inputs", {}).get("command") == command


def load_run_settings(
    command: str, directory: Path, recipe: StrPath | None, overrides: Overrides, model: LoadedModel | None
) -> tuple[Config, set[str]]:
    """Return `recipe` with the flattened `overrides` and the architecture of `model`, and the keys not to size.

    Without a `recipe`, a run that `command` began in `directory` supplies its stored settings.
    """
    if recipe is None and holds_run(directory, command):
        logger.info(f"Taking the settings in {directory / CONFIG_FILE}.")
        recipe, overrides = directory / CONFIG_FILE, _clear_replaced_data_settings(overrides)
    elif recipe is None:
        recipe = _choose_recipe(str(overrides.get("device", "auto")).lower())
    if model is not None:
        config = _load_with_model(recipe, overrides, model)
    else:
        config = load_config(recipe, overrides)
        if family := _find_family(config):
            config = load_config(recipe, overrides, family)
    for group, name, options in config.get_components():
        if not group.is_builtin(name):
            group.load_factory(name, options)  # refuses a missing plugin or wrong options before the first stage
    return config, _list_fixed_keys(config, recipe, overrides, model)


def _list_fixed_keys(config: Config, recipe: StrPath, overrides: Overrides, model: LoadedModel | None) -> set[str]:
    """Return the keys that the user set, and those of the input size if the network has only one."""
    recipe_keys = list_user_keys(recipe)
    if config.minutes and "minutes" in overrides:  # like any override, it outranks the recipe
        recipe_keys -= set(DURATION_KEYS)
    recipe_keys -= {f"{name}.steps" for name in ("train", "adapt") if f"{name}.min_epochs" in overrides}
    if model:
        is_resizable = model.network.has_imported_head and model.network.backbone.family != "vit"
    else:
        is_resizable = config.model.backbone in (*RESNET_NAMES, *OSNET_NAMES)
    return {*recipe_keys, *overrides, *(() if is_resizable else INPUT_SIZE_KEYS)}


def _find_family(config: Config) -> str:
    """Return the family of the backbone in `config`, or an empty string for a plain ResNet or a plugin."""
    if not BACKBONES.is_builtin(config.model.backbone) or is_plain_resnet(config.model.backbone, config.model.options):
        return ""
    architecture = Architecture(**config.model.model_dump(exclude={"weights"}))
    with seed_torch(config.seed, "network"):
        return build_backbone(architecture).family


def _clear_replaced_data_settings(overrides: Overrides) -> Overrides:
    """A layout in `overrides` replaces a stored pattern for the same data, and a pattern a stored layout."""
    cleared_settings: dict[str, str] = {}
    for role in ("source", "target"):
        keys = f"data.{role}_layout", f"data.{role}_pattern"
        if any(key in overrides for key in keys):
            cleared_settings |= dict.fromkeys(keys, "")
    return {**cleared_settings, **overrides}


def _choose_recipe(device_name: str) -> str:
    is_cpu = choose_runtime(device_name).device.type == "cpu"
    recipe = "cpu" if is_cpu else "default"
    logger.info(f"No recipe was named and {'no' if is_cpu else 'a'} GPU is in use: taking recipe `{recipe}`.")
    return recipe


def _load_with_model(recipe: StrPath, overrides: Overrides, model: LoadedModel) -> Config:
    """Return the settings with the network that `model` decides, whatever `recipe` says. `overrides` must agree.

    An imported model decides its backbone only. Its input size is a default, and its head is that of the settings.
    """
    network = model.network
    architecture = asdict(network.architecture)
    settings: dict[str, Any] = {name: architecture[name] for name in NetworkConfig.model_fields} | {"weights": "none"}
    model_defaults = {}
    if network.has_imported_head:
        model_defaults = {f"model.{name}": settings.pop(name) for name in ("height", "width")}
        settings = {name: value for name, value in settings.items() if name not in HEAD_SETTINGS}
        if settings["options"].get("relu"):  # it would confine the features to one orthant
            settings["options"]["relu"] = False
    # The family's `bands` are valid only together with its backbone.
    backbone_settings = {"model.backbone": settings["backbone"], "model.options": dict(settings["options"])}
    config = load_config(recipe, {**backbone_settings, **overrides}, network.backbone.family, model_defaults)
    overridden_names = {key.split(".")[1] for key in overrides if key.startswith("model.")}
    for name, value in settings.items():
        if name in overridden_names and getattr(config.model, name) != value:
            raise ReidError(
                f"The setting model.{name} has no effect here: --model {model.name} decides it, as {value}. Remove "
                "it from the command."
            )
    return apply_overrides(config, {f"model.{name}": value for name, value in settings.items()})

"""Settings: `configs/default.yaml`, a recipe, a family's defaults, then overrides; merged by yacs and validated."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from yacs.config import CfgNode

from reid.config.migrations import migrate_run_settings
from reid.config.plugins import PLUGIN_GROUPS
from reid.config.sections import Config, UncombinedConfig
from reid.config.validation import validate_section
from reid.config.yaml_loader import parse_yaml, read_yaml
from reid.utils.errors import ReidError, format_suggestion

type Overrides = Mapping[str, Any]
type DefaultsGetter = Callable[[str], dict[str, Any]]  # the settings that go on top of a shipped recipe, by its name

# A wheel holds the recipes inside the package; a checkout holds them beside it.
_PACKAGE_DIRECTORY = Path(__file__).parent.parent
RECIPE_DIRECTORY = (
    _PACKAGE_DIRECTORY / "recipes"
    if (_PACKAGE_DIRECTORY / "recipes").is_dir()
    else _PACKAGE_DIRECTORY.parent / "configs"
)
MAX_BASE_DEPTH = 16
ERROR_SUBJECT = "The setting"
OPTIONS_KEYS = [group.options_key for group in PLUGIN_GROUPS]
# The usual names in other tools, by the last part of our key.
SETTING_ALIASES = {
    **dict.fromkeys(["lr", "learning_rate", "base_lr"], "rate"),
    **dict.fromkeys(["batch_size", "ims_per_batch"], "batch"),
    **dict.fromkeys(["epochs", "max_epoch", "iterations", "max_iter"], "steps"),
}


def load_config(
    recipe: str | Path = "default",
    overrides: Overrides | None = None,
    family: str = "",
    model_defaults: Overrides | None = None,
) -> Config:
    """Return the settings of a shipped recipe or a YAML file, with overrides such as `{"train.steps": 500}`.

    The defaults of the backbone's `family` and then `model_defaults` replace the values of shipped recipes, but not
    those of the user's own file or of `overrides`.
    """

    def get_defaults(recipe_name: str) -> dict[str, Any]:
        return _read_family_settings(family, recipe_name) | dict(model_defaults or {})

    return validate_section(Config, _merge_recipe(recipe, overrides or {}, get_defaults), ERROR_SUBJECT)


def check_individual_settings(recipe: str | Path, overrides: Overrides) -> None:
    """Validate each setting but not their combination, for a caller that may yet choose another recipe."""
    config = validate_section(UncombinedConfig, _merge_recipe(recipe, overrides), ERROR_SUBJECT)
    for group, name, _ in config.get_components():
        group.validate_name(name)


def list_user_keys(recipe: str | Path) -> set[str]:
    """Return the keys that the user's own files set, among `recipe` and its bases."""
    return set(_read_recipe(recipe, Path(), (), lambda _: {}, skip_shipped=True))


def apply_overrides(config: Config, overrides: Overrides) -> Config:
    """Return a validated copy of `config` with `overrides` applied."""
    return validate_section(Config, _merge_overrides(to_dict(config), overrides), ERROR_SUBJECT)


def flatten_settings(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested `settings` by their dotted keys. The value of a plugin's option is kept whole."""
    flat_settings: dict[str, Any] = {}
    for name, value in settings.items():
        key = f"{prefix}{name}"
        is_section = isinstance(value, Mapping) and not _is_option_key(key)
        entries = flatten_settings(value, f"{key}.") if is_section else {key: value}
        if repeated_keys := flat_settings.keys() & entries.keys():
            raise ReidError(f"The setting {min(repeated_keys)} is given twice. Keep one.")
        flat_settings |= entries
    return flat_settings


def to_dict(config: Config) -> dict[str, Any]:
    """Return `config` as nested dictionaries of JSON types."""
    return config.model_dump(mode="json")


def get_setting(config: Config, key: str) -> Any:
    """Return the value of the dotted `key` as a JSON type, or None for a plugin's option that is not set."""
    *section_names, name = key.split(".")
    return reduce(getitem, section_names, to_dict(config)).get(name)


def _is_option_key(key: str) -> bool:
    return key.rpartition(".")[0] in OPTIONS_KEYS


def _merge_recipe(recipe: str | Path, overrides: Overrides, get_defaults: DefaultsGetter = lambda _: {}) -> CfgNode:
    defaults = _read_settings(RECIPE_DIRECTORY / "default.yaml")
    return _merge_overrides(defaults, _read_recipe(recipe, Path(), (), get_defaults) | flatten_settings(overrides))


def _merge_overrides(base: dict[str, Any], overrides: Overrides) -> CfgNode:
    """Apply flattened `overrides` to the nested `base`. A mapping given for plugin options replaces all of them."""
    node, base_values = CfgNode(base), flatten_settings(base)
    for key, value in overrides.items():
        if key not in base_values and key not in OPTIONS_KEYS and not _is_option_key(key):
            raise ReidError(f"There is no setting '{key[:100]}'. {_suggest_setting(key[:100], list(base_values))}")
        *section_names, name = key.split(".")
        section = reduce(getitem, section_names, node)
        if not isinstance(section, dict):
            raise ReidError(f"The setting {'.'.join(section_names)} must be a mapping, as in {{width: 8}}.")
        section[name] = _parse_value(key, value, is_text=isinstance(base_values.get(key), str))
    return node


def _suggest_setting(key: str, known_keys: list[str]) -> str:
    section, _, name = key.lower().rpartition(".")
    if our_name := SETTING_ALIASES.get(name):
        candidates = [known_key for known_key in known_keys if known_key.endswith(f".{our_name}")]
        candidates = [known_key for known_key in candidates if known_key == f"{section}.{our_name}"] or candidates
        return f"Did you mean {' or '.join(map(repr, candidates))}?"
    return format_suggestion(key, known_keys)


def _parse_value(key: str, value: Any, *, is_text: bool) -> Any:
    """Read text as YAML, as it would be in a recipe, unless the setting itself is text."""
    if is_text:
        return str(value) if isinstance(value, Path) else value
    if isinstance(value, str):
        value = parse_yaml(value, f"The value of {key}")
    if isinstance(value, str):
        with suppress(ValueError):
            return float(value)  # YAML takes 5e-4 for text
    return value


def _read_settings(path: Path) -> dict[str, Any]:
    content = read_yaml(path)
    if not isinstance(content, dict):
        raise ReidError(f"{path} must hold settings by name, as in `train: {{steps: 500}}`.")
    return content


def _read_family_settings(family: str, recipe_name: str) -> dict[str, Any]:
    if not family:
        return {}
    content = _read_settings(RECIPE_DIRECTORY / "families" / f"{family}.yaml")
    recipe_settings = content.pop("recipes", {}).get(recipe_name, {})
    return flatten_settings(content) | flatten_settings(recipe_settings)


def _read_recipe(
    recipe: str | Path,
    directory: Path,
    derived_recipes: tuple[Path, ...],
    get_defaults: DefaultsGetter,
    *,
    skip_shipped: bool = False,
) -> dict[str, Any]:
    shipped_recipes = {path.stem: path for path in sorted(RECIPE_DIRECTORY.glob("*.yaml"))}
    path = shipped_recipes.get(str(recipe).lower(), directory / recipe)
    if not path.is_file():
        raise ReidError(f"There is no recipe or file '{recipe}'. The recipes are {', '.join(shipped_recipes)}.")
    if (path := path.resolve()) in derived_recipes or len(derived_recipes) > MAX_BASE_DEPTH:
        raise ReidError(f"{path} is its own base, or over {MAX_BASE_DEPTH} bases deep. Point `base` at another recipe.")
    is_shipped = path.parent == RECIPE_DIRECTORY.resolve()
    if is_shipped and skip_shipped:
        return {}
    content = _read_settings(path)
    is_run_config = content.pop("run", None) is not None  # a run directory's config.yaml is a recipe too
    if "base" in content:
        base = _read_recipe(
            str(content.pop("base")), path.parent, (*derived_recipes, path), get_defaults, skip_shipped=skip_shipped
        )
    else:
        base = get_defaults("default")
    settings = base | flatten_settings(content)
    if is_shipped:
        settings |= get_defaults(path.stem)
    return migrate_run_settings(settings) if is_run_config else settings

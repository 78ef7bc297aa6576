"""Lookup of components by name, among the built-in ones and the entry points of installed packages."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.metadata import entry_points
from typing import Any

from reid.utils.errors import ReidError, format_truncated_list, format_value


@dataclass(frozen=True)
class PluginGroup:
    """An entry-point group. Stored files hold a component's name, never an import path. Names ignore letter case."""

    entry_point_group: str
    name_key: str  # the setting that selects a component
    options_key: str  # the setting that holds its keyword arguments
    builtin_names: tuple[str, ...]
    argument_count: int = 0  # positional arguments that a factory receives before its options
    builtin_prefix: str = ""  # if not empty, every name that starts with it is built in

    def is_builtin(self, name: str) -> bool:
        return name in self.builtin_names or bool(self.builtin_prefix and name.startswith(self.builtin_prefix))

    def validate_name(self, name: str) -> None:
        """Refuse a `name` that is not built in and that no package, or more than one, provides. Imports nothing."""
        if self.is_builtin(name):
            return
        installed = entry_points(group=self.entry_point_group)
        targets = sorted({entry.value for entry in installed if entry.name.lower() == name})
        if not targets:
            prefixed_names = [f"{self.builtin_prefix}NAME"] if self.builtin_prefix else []
            names = [*self.builtin_names, *prefixed_names, *sorted(entry.name.lower() for entry in installed)]
            raise ReidError(
                f"The setting {self.name_key} must be one of {format_truncated_list(map(repr, names), 30)}, not "
                f"{format_value(name)}. For a plugin, install the package that has it in the entry-point group "
                f"{self.entry_point_group}."
            )
        if len(targets) > 1:
            raise ReidError(f"{self.name_key} {name} is provided by {' and '.join(targets)}. Uninstall one of them.")

    def load_factory(self, name: str, options: Mapping[str, Any]) -> Callable[..., Any]:
        """Return the factory of the plugin `name` with `options` bound, after checking them against its signature."""
        self.validate_name(name)
        entry = next(entry for entry in entry_points(group=self.entry_point_group) if entry.name.lower() == name)
        try:
            factory = entry.load()
        except (ImportError, AttributeError) as error:
            raise ReidError(f"{self.name_key} {name} cannot be imported from {entry.value}: {error}.") from error
        try:
            inspect.signature(factory).bind(*[None] * self.argument_count, **options)
        except TypeError as error:
            raise ReidError(f"{self.options_key} does not fit {self.name_key} {name}: {error}.") from None
        return partial(factory, **options)

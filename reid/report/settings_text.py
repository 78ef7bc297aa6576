"""A run's settings as text that can be shared."""

from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any

import yaml


def format_settings_as_yaml(settings: Mapping[str, Any]) -> str:
    """Return `settings` as YAML, with each absolute path cut to its file name."""
    return yaml.safe_dump(_strip_directories(settings), sort_keys=False)


def _strip_directories(value: Any) -> Any:
    if isinstance(value, Mapping):
        # The section `data` holds regular expressions, which may begin with a backslash.
        return {key: child if key == "data" else _strip_directories(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_strip_directories(child) for child in value]
    if isinstance(value, str) and (path := PureWindowsPath(value)).anchor:  # this class parses POSIX paths too
        return path.name
    return value

"""YAML parsing with limits on size, depth and alias expansion."""

from pathlib import Path
from typing import Any

import yaml

from reid.utils.errors import ReidError
from reid.utils.files import read_text

MAX_BYTES = 2**18
MAX_NODE_COUNT = 5000  # with every alias expanded
MAX_DEPTH = 16


class _BoundedLoader(yaml.SafeLoader):
    """Also refuses a repeated key, for which YAML would silently drop the first value."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.node_count = self.depth = 0
        self.expanded_sizes: dict[int, int] = {}  # by the id() of each complete node

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        is_alias, initial_count = self.check_event(yaml.AliasEvent), self.node_count
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise yaml.YAMLError(f"it is nested more than {MAX_DEPTH} levels deep")
        node = super().compose_node(parent, index)
        self.depth -= 1
        if is_alias and id(node) not in self.expanded_sizes:
            raise yaml.YAMLError("an alias refers to the value that contains it")
        self.node_count += self.expanded_sizes[id(node)] if is_alias else 1
        self.expanded_sizes.setdefault(id(node), self.node_count - initial_count)
        if self.node_count > MAX_NODE_COUNT:
            raise yaml.YAMLError(f"it holds more than {MAX_NODE_COUNT} keys and values, with aliases expanded")
        return node

    def compose_mapping_node(self, anchor: str | None) -> yaml.MappingNode:
        node, seen_keys = super().compose_mapping_node(anchor), set()
        for key in (str(key_node.value) for key_node, _ in node.value):
            if key in seen_keys:
                raise yaml.YAMLError(f"the key '{key}' is repeated. Merge the two")
            seen_keys.add(key)
        return node


# No setting is a date. As text, `seed: 2026-13-45` is refused by the setting's name.
_BoundedLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def parse_yaml(text: str, origin: str) -> Any:
    try:
        return yaml.load(text, _BoundedLoader)
    except (yaml.YAMLError, ValueError, LookupError, RecursionError) as error:  # the others come from explicit tags
        raise ReidError(f"{origin} is not valid YAML: {' '.join(str(error).split())}.") from None


def read_yaml(path: Path) -> Any:
    return parse_yaml(read_text(path, MAX_BYTES), str(path))

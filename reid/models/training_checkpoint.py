"""The network in a checkpoint of an unfinished run."""

from pathlib import Path
from typing import Any

import torch

from reid.config.migrations import migrate_checkpoint
from reid.config.validation import validate_section
from reid.models.architecture import Architecture
from reid.models.model_file import StoredArchitecture
from reid.models.network import Network, build_unloaded_network
from reid.utils.errors import ReidError, format_exception
from reid.utils.files import validate_header


def read_training_checkpoint(path: Path) -> dict[str, Any]:
    """Return the content of the checkpoint `path` in the current format, on the CPU."""
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch.load has no common exception type
        raise ReidError(f"The checkpoint {path} cannot be read: {format_exception(error)}.") from None
    validate_header(content, "checkpoint", path)
    return migrate_checkpoint(content)


def load_checkpoint_network(path: Path) -> Network:
    """Return the mean teacher in the checkpoint `path`, or else its trained network, in evaluation mode."""
    content = read_training_checkpoint(path)
    if content["architecture"] is None:
        raise ReidError(
            f"{path} is a training checkpoint that does not describe its network. Resume the run, which then writes "
            "one that does."
        )
    stored = validate_section(StoredArchitecture, content["architecture"], f"In {path}, the field")
    network = build_unloaded_network(Architecture(**stored.model_dump()))
    keys, method_state = list(network.state_dict()), content["method"]
    prefix = "teacher." if f"teacher.{keys[0]}" in method_state else "network."
    try:
        network.load_state_dict({key: method_state[prefix + key] for key in keys}, assign=True)
    except (KeyError, RuntimeError) as error:
        raise ReidError(f"{path} is damaged: its tensors do not fit its network. {format_exception(error)}.") from None
    network.register_normalization()
    return network.eval()

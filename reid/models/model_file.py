"""The model file: safetensors, with the architecture in its metadata."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import safetensors.torch
from pydantic import Field, Strict
from torch import nn
from torch.overrides import TorchFunctionMode

from reid.config.plugins import is_plain_resnet
from reid.config.sections import NetworkConfig, Options, Section
from reid.config.validation import validate_section
from reid.models.architecture import Architecture
from reid.models.network import Network, build_unloaded_network
from reid.utils import file_types
from reid.utils.errors import ReidError, format_truncated_list
from reid.utils.files import make_header, validate_header, write_bytes

METADATA_KEY = "reid"
ADVICE_BY_FILE_TYPE = {
    file_types.ONNX: "Give the model.safetensors that it was exported from.",
    file_types.TRAINING_CHECKPOINT: "Resume the run, which then writes model.safetensors.",
}

type Mean = Annotated[float, Field(ge=-10, le=10)]
type Deviation = Annotated[float, Field(gt=0, le=10)]


class Normalization(Section):
    mean: Annotated[tuple[Mean, Mean, Mean], Strict(False)]
    std: Annotated[tuple[Deviation, Deviation, Deviation], Strict(False)]


class StoredArchitecture(NetworkConfig, Normalization):
    """The schema of the metadata's `architecture`."""

    options: Options = Field(default_factory=dict)  # absent in version 1


class SkipPlaceholderInitialization(TorchFunctionMode):
    """Skips the default initialisers of layers on the meta device, where they only import sympy, which is slow."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in (nn.init.kaiming_uniform_, nn.init.uniform_) and kwargs["tensor"].is_meta:
            return kwargs["tensor"]
        return func(*args, **kwargs)


def save_model(network: Network, path: Path) -> None:
    architecture = asdict(network.architecture)
    header = {**make_header("model"), "architecture": architecture}
    if is_plain_resnet(network.architecture.backbone, network.architecture.options):
        header["version"] = 1  # which earlier releases read too
        del architecture["options"]
    tensors = {key: value.detach().cpu().contiguous() for key, value in network.state_dict().items()}
    write_bytes(path, safetensors.torch.save(tensors, {METADATA_KEY: json.dumps(header)}))


def is_model_file(path: Path) -> bool:
    return file_types.identify_file_type(path) == file_types.SAFETENSORS and METADATA_KEY in _read_metadata(path)


def load_model(path: str | Path) -> Network:
    """Return the network in a model file, on the CPU and in evaluation mode."""
    path = Path(path)
    architecture = _read_architecture(path)
    tensors = safetensors.torch.load_file(path)
    try:
        with SkipPlaceholderInitialization():
            network = build_unloaded_network(architecture)
    except ReidError as error:
        raise ReidError(f"The network in {path} cannot be built. {error}") from None
    placeholders = network.state_dict()
    expected_shapes = {key: value.shape for key, value in placeholders.items()}
    stored_shapes = {key: value.shape for key, value in tensors.items()}
    if mismatched_keys := sorted({key for key, _ in expected_shapes.items() ^ stored_shapes.items()}):
        keys = format_truncated_list(mismatched_keys, 3)
        raise ReidError(f"{path} is damaged: its tensors do not fit the architecture in its header, at {keys}.")
    copies = {key: value.to(placeholders[key].dtype, copy=True) for key, value in tensors.items()}  # not file-backed
    network.load_state_dict(copies, assign=True)
    network.register_normalization()
    return network.eval()


def _read_architecture(path: Path) -> Architecture:
    if not path.is_file():
        raise ReidError(f"There is no model file {path}. A run writes one as RUN/model.safetensors.")
    if (file_type := file_types.identify_file_type(path)) != file_types.SAFETENSORS:
        advice = ADVICE_BY_FILE_TYPE.get(file_type or "", "Give a run's model.safetensors, or a PyTorch checkpoint.")
        raise ReidError(f"{path} is {file_type or 'empty or of an unknown type'}, not a model file of reid. {advice}")
    if METADATA_KEY not in (metadata := _read_metadata(path)):
        raise ReidError(f"{path} holds another tool's weights, and is not a model file of reid.")
    try:
        header = json.loads(metadata[METADATA_KEY])
    except (ValueError, RecursionError):
        raise ReidError(f"{path} is damaged: its header is not valid JSON.") from None
    validate_header(header, "model", path)
    stored = validate_section(StoredArchitecture, header.get("architecture", {}), f"In the header of {path}, the field")
    return Architecture(**stored.model_dump())


def _read_metadata(path: Path) -> dict[str, str]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            return file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise ReidError(f"{path} is truncated or damaged: {error}.") from None

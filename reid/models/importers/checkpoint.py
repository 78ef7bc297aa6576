"""The tensors of a weights file, whose format is told from its content. Pickled code never runs."""

import argparse
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from reid.models.importers.identification import describe_pickled_object
from reid.models.importers.legacy_checkpoint import read_legacy_checkpoint
from reid.models.importers.restricted_pickle import ForbiddenNameError
from reid.utils import file_types
from reid.utils.errors import ReidError

MAX_NESTING_DEPTH, MAX_NAME_LENGTH = 8, 1000


@dataclass(frozen=True)
class Checkpoint:
    tensors: dict[str, Tensor]  # by dotted path through any nested dictionaries
    architecture_name: str = ""  # as timm's training script records it


def read_checkpoint(path: Path) -> Checkpoint:
    file_type = file_types.identify_file_type(path)
    try:
        if file_type == file_types.SAFETENSORS:
            content = safetensors.torch.load_file(path)
        elif file_type == file_types.LEGACY_CHECKPOINT:
            content = read_legacy_checkpoint(path.read_bytes())
        elif file_type == file_types.ZIP_CHECKPOINT:
            content = _read_zip_checkpoint(path)
        else:
            raise ReidError(f"{path} is {file_type or 'empty, damaged or of an unknown type'}, not a file of weights.")
    except ForbiddenNameError as error:
        raise ReidError(f"{path} {describe_pickled_object(str(error))}") from None
    except (safetensors.SafetensorError, ValueError, TypeError, LookupError, OverflowError) as error:
        raise ReidError(f"{path} is truncated or damaged: {str(error)[:200]}. Download or save it again.") from None
    tensors: dict[str, Tensor] = {}
    _collect_tensors(content, "", 0, tensors, set())
    if not tensors:
        raise ReidError(f"{path} holds no dictionary of tensors. Save the model's state_dict().")
    name = content.get("arch")
    return Checkpoint(tensors, name if isinstance(name, str) else "")


def _read_zip_checkpoint(path: Path) -> Any:
    # timm stores its arguments in a Namespace, and torchreid a score as a NumPy scalar. NumPy 1 had other module names.
    numpy_functions = np.float64().__reduce__()[0], np.empty(0).__reduce__()[0]
    safe_globals: list[Any] = [
        argparse.Namespace,
        np.ndarray,
        np.dtype,
        *{type(np.dtype(code)) for code in "?bBhHiIlLqQefdU"},
    ]
    safe_globals += [
        (function, f"numpy.{core}.multiarray.{function.__name__}")  # type: ignore[union-attr]
        for function in numpy_functions
        for core in ("core", "_core")
    ]
    try:
        with torch.serialization.safe_globals(safe_globals):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch.load has no common exception type
        if forbidden := re.search(r"GLOBAL (\S+)", str(error)):
            raise ForbiddenNameError(forbidden[1]) from None
        if "TorchScript" in str(error):
            raise ForbiddenNameError("a TorchScript module") from None
        raise ValueError(f"torch cannot load it ({type(error).__name__})") from None


def _collect_tensors(value: object, name: str, depth: int, tensors: dict[str, Tensor], visited_ids: set[int]) -> None:
    """Visit each dictionary once, since a pickle can share or nest them without bound."""
    if isinstance(value, Tensor) and name:
        tensors[name] = value
    elif isinstance(value, Mapping) and depth < MAX_NESTING_DEPTH and id(value) not in visited_ids:
        visited_ids.add(id(value))
        for key, child in value.items():
            if isinstance(key, str | int) and len(child_name := f"{name}.{key}".lstrip(".")) <= MAX_NAME_LENGTH:
                _collect_tensors(child, child_name, depth + 1, tensors, visited_ids)

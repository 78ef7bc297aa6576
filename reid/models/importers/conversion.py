"""What an importer returns, and the steps that all importers share."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from reid.models.architecture import Architecture
from reid.utils.errors import format_truncated_list

PERSON_INPUT_SIZE = (256, 128)
# Keys under which training scripts and wrapper modules nest a model's state dict, in order of preference.
WRAPPER_KEYS = (
    "teacher",
    "state_dict",
    "model_state_dict",
    "model_state",
    "net_dict",
    "model",
    "net",
    "module",
    "_orig_mod",
)
TRAINING_STATE_KEY = re.compile(r"[^.]*(optim|sched|scaler|loss|criterion|rng|_ema\b|\bema\b|student)|[^.]*$")


class UnsupportedWeightsError(ValueError):
    """The weights cannot be loaded whole. The message completes the sentence `FILE cannot be used: ...`."""


@dataclass(frozen=True)
class Conversion:
    description: str  # such as "torchreid's osnet_x0_25"
    architecture: Architecture
    tensors: Mapping[str, Tensor]  # by the backbone's names
    identity_count: int = 0  # of the classifier, which is left out
    notes: tuple[str, ...] = ()  # for the user: what was assumed, and terms of use


def make_imported_architecture(backbone: str, options: dict[str, Any], **fields: Any) -> Architecture:
    """Return an architecture whose features are the backbone's own embedding, with `fields` replacing defaults."""
    height, width = PERSON_INPUT_SIZE
    resnet_fields = {"channels": 64, "ibn": "none", "last_stride": 2, "last_dilation": 1}
    head_fields = {"pooling": "average", "bands": (1,), "neck": False, "projection": 0}
    fields = {**resnet_fields, **head_fields, "height": height, "width": width, **fields}
    return Architecture(backbone, options=options, **fields)


def select_prefix(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Return the tensors whose keys start with `prefix`, without it."""
    return {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}


def unwrap_state_dict(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the model's tensors in a checkpoint. A level is removed only if all beside it is training state."""
    for prefix in (f"{key}." for key in WRAPPER_KEYS):
        inner_tensors = select_prefix(tensors, prefix)
        if inner_tensors and all(key.startswith(prefix) or TRAINING_STATE_KEY.match(key) for key in tensors):
            return unwrap_state_dict(inner_tensors)
    return dict(tensors)


def rename_keys(tensors: Mapping[str, Tensor], replacements: Mapping[str, str | None]) -> dict[str, Tensor]:
    """Apply each regular expression in `replacements` to the start of each key. A replacement of None drops the key."""
    renamed = {}
    for key, value in tensors.items():
        for pattern, replacement in replacements.items():
            if match := re.match(pattern, key):
                if replacement is None:
                    break
                key = match.expand(replacement) + key[match.end() :]
        else:
            if key in renamed:
                raise UnsupportedWeightsError(f"it has two tensors for {key}")
            renamed[key] = value
    return renamed


def count_rows(tensors: Mapping[str, Tensor], *keys: str) -> int:
    """Return the first dimension of the first of `keys` that is present, or 0."""
    return next((len(tensors[key]) for key in keys if key in tensors and tensors[key].ndim), 0)


def count_indices(tensors: Mapping[str, Tensor], prefix: str) -> int:
    """Return the number of child modules under `prefix`."""
    return len({key.partition(".")[0] for key in select_prefix(tensors, prefix)})


def load_whole(module: nn.Module, tensors: Mapping[str, Tensor], description: str) -> None:
    """Replace every tensor of `module` by a copy of its counterpart. None may be missing, misshapen or left over."""
    placeholders = module.state_dict()
    counters = {key: value.new_zeros((), device="cpu") for key, value in placeholders.items() if "num_batches" in key}
    tensors = {**counters, **tensors}  # torch before 0.4.1 saved no counters
    keys_by_problem = {
        "layers that are not supported": [key for key in tensors if key not in placeholders],
        "missing tensors": [key for key in placeholders if key not in tensors],
        "other shapes": [
            f"{key} {list(tensors[key].shape)} for {list(value.shape)}"
            for key, value in placeholders.items()
            if key in tensors and tensors[key].shape != value.shape
        ],
        "NaN or infinite values": [key for key, value in tensors.items() if not value.isfinite().all()],
    }
    if problems := [f"{name} ({format_truncated_list(keys, 3)})" for name, keys in keys_by_problem.items() if keys]:
        raise UnsupportedWeightsError(f"it resembles {description}, but has {' and '.join(problems)}")
    copies = {key: value.detach().to(placeholders[key].dtype, copy=True).contiguous() for key, value in tensors.items()}
    module.load_state_dict(copies, assign=True)

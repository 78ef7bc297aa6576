"""The mapping of another tool's ResNet weights onto our backbone. They load whole, or are refused by name."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from torch import Tensor

from reid.models.backbones.resnet import RESNET_LAYOUTS, ResNet
from reid.models.importers.conversion import UnsupportedWeightsError
from reid.utils.errors import ReidError, format_truncated_list

FIRST_BLOCK_KEY = "layer1.0.conv1.weight"
# Layers after the backbone. Training replaces them, so they are the only ones that may be left out.
HEAD_KEY = re.compile(
    r"(fc|classifiers?|heads?|last_linear|bottleneck|b?n_?neck|neck|feat|global_pool|pool|gap)[\W_\d]"
)
# Layers that some tools keep beside the backbone's module, although its forward pass runs through them.
INSERTED_LAYER_KEY = re.compile(r"(^|\.)(NL_?\d|non_?local|attention|attn)", re.IGNORECASE)
NORMALIZATION_KEYS = ("pixel_mean", "pixel_std")  # FastReID's, on a scale of 0 to 255
# Their anti-aliasing layers have no parameters, so only a name tells them from a plain ResNet.
ANTI_ALIASED_RESNET_NAME = re.compile(r"resnet(blur|aa)\d+|resnet\d+_lpf\d")


def extract_backbone_tensors(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors of the first ResNet in a checkpoint, however it is nested or prefixed, without its head."""
    prefix = next((key.removesuffix(FIRST_BLOCK_KEY) for key in tensors if key.endswith(FIRST_BLOCK_KEY)), "")
    backbone_tensors = {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}
    inserted_tensors = {
        key: value for key, value in tensors.items() if not key.startswith(prefix) and INSERTED_LAYER_KEY.search(key)
    }
    return {
        key: value
        for key, value in backbone_tensors.items()
        if not HEAD_KEY.match(key) and key not in NORMALIZATION_KEYS
    } | inserted_tensors


def load_backbone(backbone: ResNet, weights: Mapping[str, Tensor]) -> None:
    """Fill `backbone`, splitting plain BatchNorm layers where it has IBN-a."""
    state, missing_keys, used_keys = {}, [], set()
    for key, initial_value in backbone.state_dict().items():
        value, plain_key = weights.get(key), re.sub(r"bn1\.(IN|BN)\.", "bn1.", key)
        if value is None and plain_key in weights and weights[plain_key].ndim == 1:
            instance_half, batch_half = weights[plain_key].tensor_split(2)
            value = batch_half if ".BN." in key else instance_half
        is_added_by_ibn_b = re.search(r"layer\d\.\d+\.IN\.", key)
        if value is None and (key.endswith("num_batches_tracked") or is_added_by_ibn_b):
            value = initial_value
        if value is None or value.shape != initial_value.shape:
            missing_keys.append(key)
        state[key] = value
        used_keys |= {key, plain_key}
    # An InstanceNorm in place of the stem's BatchNorm has no use for its statistics.
    unused_keys = [key for key in weights if key not in used_keys and not re.match(r"bn1\.(running|num)_", key)]
    if missing_keys or _get_block_names(state) != _get_block_names(weights):
        raise ReidError(
            f"model.weights does not fit the model: the weights look like {_describe_weights(weights)}. Set "
            f"model.backbone, model.ibn and model.channels to match. {len(state) - len(missing_keys)} of the model's "
            f"{len(state)} tensors matched. Not matched: {format_truncated_list(missing_keys or unused_keys, 3)}."
        )
    if unused_keys:
        raise ReidError(
            "model.weights has layers that this ResNet lacks, and without them its features would be wrong: "
            f"{format_truncated_list(unused_keys, 3)}."
        )
    if invalid_keys := [key for key, value in state.items() if value is not None and not value.isfinite().all()]:
        raise ReidError(f"model.weights has NaN or infinite values in {format_truncated_list(invalid_keys, 3)}.")
    backbone.load_state_dict(state)


def _get_block_names(keys: Iterable[str]) -> set[str]:
    return {match[0] for key in keys if (match := re.match(r"layer\d\.\d+", key))}


def infer_resnet_layout(weights: Mapping[str, Tensor]) -> tuple[str, dict[str, Any]]:
    """Return the name of the ResNet whose tensors are `weights`, and its `ibn` and `channels`."""
    blocks = _get_block_names(weights)
    depths = tuple(sum(block.startswith(f"layer{stage}") for block in blocks) for stage in (1, 2, 3, 4))
    layout = depths, "layer1.0.conv3.weight" in weights
    name = next((name for name, candidate in RESNET_LAYOUTS.items() if candidate == layout), None)
    if name is None:
        raise UnsupportedWeightsError(f"it is a ResNet with {list(depths)} blocks, an unsupported layout")
    if not _has_plain_stem(weights):
        raise UnsupportedWeightsError(f"it is a {name} with another stem")
    has_ibn_a, has_ibn_b = "layer1.0.bn1.IN.weight" in weights, f"layer1.{depths[0] - 1}.IN.weight" in weights
    return name, {"ibn": "a" if has_ibn_a else "b" if has_ibn_b else "none", "channels": len(weights["conv1.weight"])}


def _has_plain_stem(weights: Mapping[str, Tensor]) -> bool:
    return "conv1.weight" in weights and weights["conv1.weight"].shape[1:] == (3, 7, 7)


def _describe_weights(weights: Mapping[str, Tensor]) -> str:
    if FIRST_BLOCK_KEY not in weights:
        is_osnet = any(".gate.fc1." in key for key in weights)
        return "an OSNet, not a ResNet" if is_osnet else "no ResNet"
    try:
        name, fields = infer_resnet_layout(weights)
    except UnsupportedWeightsError as error:
        return str(error).removeprefix("it is ")
    return f"{name} with ibn {fields['ibn']} and {fields['channels']} channels"


def find_anti_aliased_name(text: str) -> str | None:
    return match[0] if (match := ANTI_ALIASED_RESNET_NAME.search(text.lower())) else None


def find_normalization(tensors: Mapping[str, Tensor]) -> dict[str, tuple[float, ...]]:
    """Return the `mean` and `std` that FastReID's earlier versions stored among the tensors, if they are there."""
    return {
        name.removeprefix("pixel_"): scale_pixel_values(tensor.flatten().tolist())
        for key, tensor in reversed(list(tensors.items()))  # so that the first of several is kept
        if (name := key.rpartition(".")[2]) in NORMALIZATION_KEYS
    }


def scale_pixel_values(values: Iterable[float]) -> tuple[float, ...]:
    return tuple(round(value / 255, 6) for value in values)

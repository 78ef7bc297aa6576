"""ResNets as FastReID saves them: with non-local blocks, GeM pooling and a BatchNorm neck."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from reid.config.yaml_loader import read_yaml
from reid.models.architecture import IMAGENET_MEAN, IMAGENET_STD
from reid.models.backbones.base import GEM_POWER
from reid.models.importers.conversion import (
    PERSON_INPUT_SIZE,
    Conversion,
    UnsupportedWeightsError,
    count_indices,
    count_rows,
    make_imported_architecture,
    rename_keys,
    select_prefix,
)
from reid.models.importers.resnet import FIRST_BLOCK_KEY, find_normalization, infer_resnet_layout, scale_pixel_values

CONFIG_FILE = "config.yaml"  # FastReID writes it beside its checkpoints
IS_GEM_BY_POOL_LAYER = {
    **dict.fromkeys(["GlobalAvgPool", "FastGlobalAvgPool", "avgpool", "fastavgpool"], False),
    **dict.fromkeys(["GeneralizedMeanPooling", "GeneralizedMeanPoolingP", "gempool", "gempoolP"], True),
}


@dataclass(frozen=True)
class _Settings:
    """What decides the features and is not in the checkpoint."""

    size: tuple[int, ...] = PERSON_INPUT_SIZE
    gem: bool = False
    last_stride: int = 1
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD


RECIPE_SETTINGS = {"bagtricks": _Settings(), "AGW": _Settings(gem=True), "SBS": _Settings((384, 128), gem=True)}


def convert_fastreid(tensors: Mapping[str, Tensor], path: Path) -> Conversion | None:
    if f"backbone.{FIRST_BLOCK_KEY}" not in tensors or not select_prefix(tensors, "heads."):
        return None
    name, fields = infer_resnet_layout(select_prefix(tensors, "backbone."))
    converted = _convert_tensors(tensors)
    non_local_counts = [count_indices(converted, f"NL_{number}.") for number in (1, 2, 3, 4)]
    if settings := _read_settings(path.with_name(CONFIG_FILE)):
        note = f"Its input size, pooling and last stride are from the {CONFIG_FILE} beside it."
    else:
        recipe = "SBS" if "gem_power" in converted else "AGW" if any(non_local_counts) else "bagtricks"
        settings = RECIPE_SETTINGS[recipe]
        note = (
            f"Its input size, {'GeM' if settings.gem else 'average'} pooling and last stride 1 are assumed from "
            f"FastReID's {recipe} recipe. If they differ, put the {CONFIG_FILE} of its training beside it."
        )
    settings = replace(settings, **find_normalization(tensors))  # type: ignore[arg-type]
    if settings.gem:
        converted.setdefault("gem_power", torch.full((1,), float(GEM_POWER)))
    options = {
        "non_local_counts": non_local_counts,
        "non_local_channels": count_rows(converted, *(f"NL_{number}.0.g.weight" for number in (1, 2, 3, 4))) or 1,
        "ceil_pooling": True,
        "gem": settings.gem,
        "embedding_dim": count_rows(converted, "fc.0.weight"),
        "norm": "fc.1.weight" in converted,
    }
    fields |= {"last_stride": settings.last_stride, "height": settings.size[0], "width": settings.size[-1]}
    architecture = make_imported_architecture(name, options, mean=settings.mean, std=settings.std, **fields)
    identity_count = count_rows(tensors, "heads.weight", "heads.classifier.weight")
    return Conversion(f"FastReID's {name}", architecture, converted, identity_count, (note,))


def _convert_tensors(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    first_neck_weight = tensors.get("heads.bottleneck.0.weight")
    has_reduction = first_neck_weight is not None and first_neck_weight.ndim == 4  # a 1 x 1 convolution without bias
    replacements = {
        r"pixel_(mean|std)$|heads\.(weight$|classifier\.)": None,
        r"backbone\.": "",
        r"heads\.pool_layer\.p$": "gem_power",
        r"heads\.bottleneck\.0\.": "fc.0." if has_reduction else "fc.1.",
        r"heads\.(bottleneck\.1|bnneck)\.": "fc.1.",
    }
    converted = rename_keys(tensors, replacements)
    if has_reduction:
        weight = converted["fc.0.weight"].flatten(1)
        converted |= {"fc.0.weight": weight, "fc.0.bias": weight.new_zeros(len(weight))}
    return converted


def _read_settings(path: Path) -> _Settings | None:
    """Return the settings in FastReID's configuration file, or None if `path` is not one."""
    content = read_yaml(path) if path.is_file() else None
    if not (isinstance(content, dict) and {"MODEL", "INPUT"} <= content.keys()):
        return None
    try:
        model, (height, *others) = content["MODEL"], content["INPUT"]["SIZE_TEST"]
        if (pool_layer := model["HEADS"]["POOL_LAYER"]) not in IS_GEM_BY_POOL_LAYER:
            raise UnsupportedWeightsError(f"{path} names the pooling layer {pool_layer}, which is not supported")
        mean, std = (scale_pixel_values(model[key]) for key in ("PIXEL_MEAN", "PIXEL_STD"))
        return _Settings(
            (height, *others), IS_GEM_BY_POOL_LAYER[pool_layer], model["BACKBONE"]["LAST_STRIDE"], mean, std
        )
    except UnsupportedWeightsError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise UnsupportedWeightsError(f"{path} is not a complete FastReID configuration ({error!r})") from None

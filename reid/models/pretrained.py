"""The starting weights of a run, from the Hugging Face hub or a file."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from reid.config.plugins import BACKBONES, TIMM_PREFIX, is_plain_resnet
from reid.config.sections import ModelConfig
from reid.config.validation import validate_section
from reid.models.backbones.resnet import RESNET_LAYOUTS, ResNet
from reid.models.hub import OSNET_FILE_SUFFIXES, download_pretrained_model, download_weights
from reid.models.importers.checkpoint import read_checkpoint
from reid.models.importers.detection import import_network
from reid.models.importers.resnet import (
    extract_backbone_tensors,
    find_anti_aliased_name,
    find_normalization,
    load_backbone,
)
from reid.models.importers.timm_model import read_timm_config
from reid.models.model_file import Normalization, is_model_file, load_model
from reid.models.network import Network
from reid.utils.errors import ReidError, format_exception
from reid.utils.logger import logger

HUB_NAME = re.compile(r"[\w.-]+/[\w.-]+")
FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".tar", ".ckpt", ".onnx", ".npz")
IMAGENET_CHANNELS = 64
PLAIN_RESNET_NAME = re.compile(r"((tv|ssl|swsl|gluon)_)?resnet\d+(_v1b|_ibn_?[ab])?")


@dataclass(frozen=True)
class StartingWeights:
    backbone: dict[str, Tensor]
    record: dict[str, str]  # what a run directory stores: the file's SHA-256 and, for a hub model, its revision
    normalization: dict[str, tuple[float, ...]] = field(default_factory=dict)  # `mean` and `std`, if the file has them
    reid_model: Network | None = None  # if the file is a model file of reid, whose neck and projection load too

    def load_into(self, network: Network) -> None:
        if self.reid_model:
            for name in ("backbone", "options", "channels", "bands", "neck", "projection"):
                stored, requested = (getattr(model.architecture, name) for model in (self.reid_model, network))
                if stored != requested:
                    raise ReidError(
                        f"model.weights is a model with model.{name} {stored}, but that setting is {requested}. "
                        "Set it to match, or give the file as --model to `reid adapt`."
                    )
            network.neck.load_state_dict(self.reid_model.neck.state_dict())
            network.projection.load_state_dict(self.reid_model.projection.state_dict())
        if type(network.backbone) is ResNet:
            load_backbone(network.backbone, self.backbone)
            return
        try:
            network.backbone.load_state_dict(self.backbone)
        except RuntimeError as error:
            raise ReidError(
                f"model.weights does not fit the backbone {network.architecture.backbone}. {format_exception(error)}."
            ) from None


def resolve_weights(settings: ModelConfig, revision: str | None = None) -> StartingWeights | None:
    """Read or download `model.weights`. `revision` pins a hub model to the commit that a run started with."""
    if settings.weights == "none":
        return None
    path, record = Path(settings.weights), {}
    if settings.weights == "imagenet" or not path.is_file():
        path = _download_weights(settings, revision)
        record["revision"] = path.parent.name
    with path.open("rb") as stream:
        record["sha256"] = hashlib.file_digest(stream, "sha256").hexdigest()
    if is_model_file(path):
        model = load_model(path)
        normalization = {"mean": model.architecture.mean, "std": model.architecture.std}
        return StartingWeights(model.backbone.state_dict(), record, normalization, model)
    if BACKBONES.is_builtin(settings.backbone) and not is_plain_resnet(settings.backbone, settings.options):
        return _import_weights(settings, path, record)
    checkpoint, timm_config = read_checkpoint(path), read_timm_config(path)
    if settings.backbone not in RESNET_LAYOUTS:
        return StartingWeights(checkpoint.tensors, record)
    _check_architecture_names(
        f"{path.parent.name}/{path.name} {checkpoint.architecture_name}", timm_config.get("architecture")
    )
    normalization = _find_normalization(checkpoint.tensors, timm_config.get("pretrained_cfg", timm_config))
    return StartingWeights(extract_backbone_tensors(checkpoint.tensors), record, normalization)


def _import_weights(settings: ModelConfig, path: Path, record: dict[str, str]) -> StartingWeights:
    network, sentences = import_network(path, (settings.height, settings.width))
    architecture = network.architecture
    if architecture.backbone != settings.backbone:
        raise ReidError(
            f"model.weights holds the backbone {architecture.backbone}, but model.backbone is {settings.backbone}. "
            "Set it to match."
        )
    logger.info(f"model.weights: {' '.join(sentences)}")
    return StartingWeights(network.backbone.state_dict(), record, {"mean": architecture.mean, "std": architecture.std})


def _download_weights(settings: ModelConfig, revision: str | None) -> Path:
    name = settings.weights
    if name == "imagenet" and settings.backbone.startswith(TIMM_PREFIX):
        return download_pretrained_model(settings.backbone, revision)
    if name == "imagenet":
        return download_weights(_get_imagenet_name(settings), revision)
    if name in OSNET_FILE_SUFFIXES:
        return download_pretrained_model(name, revision)
    if name.endswith(FILE_SUFFIXES) or not HUB_NAME.fullmatch(name):
        raise ReidError(f"There is no file {name}. Set model.weights to a file, a hub name, imagenet or none.")
    if settings.backbone in RESNET_LAYOUTS:
        _check_architecture_names(name)
    return download_weights(name, revision, with_config=True)


def _get_imagenet_name(settings: ModelConfig) -> str:
    for key, is_available in (
        ("backbone", settings.backbone in RESNET_LAYOUTS and settings.backbone != "resnet10"),
        ("channels", settings.channels == IMAGENET_CHANNELS),
    ):
        if not is_available:
            raise ReidError(
                f"There are no ImageNet weights for model.{key} {getattr(settings, key)}. Change model.{key}, or set "
                "model.weights to none or to a file."
            )
    return f"timm/{settings.backbone}.tv_in1k"


def _check_architecture_names(names: str, timm_architecture: object = None) -> None:
    """Refuse a variant that `names` (of the file and in its metadata) or timm's config.json shows."""
    variant = find_anti_aliased_name(names)
    if timm_architecture and not PLAIN_RESNET_NAME.fullmatch(str(timm_architecture)):
        variant = str(timm_architecture)
    if variant:
        raise ReidError(
            f"model.weights is a {variant}, whose layers differ from those of a plain ResNet. Choose the weights of a "
            "plain ResNet, with or without IBN."
        )


def _find_normalization(tensors: dict[str, Tensor], timm_config: Any) -> dict[str, tuple[float, ...]]:
    values = {
        name: timm_config[name] for name in ("mean", "std") if isinstance(timm_config, dict) and name in timm_config
    }
    values = find_normalization(tensors) | values
    return validate_section(Normalization, values, "In model.weights, the input's").model_dump() if values else {}

"""The network that `--model` names: our model file or checkpoint, another tool's checkpoint, or a hub model."""

from dataclasses import dataclass
from pathlib import Path

from reid.models.architecture import Architecture
from reid.models.hub import OSNET_FILE_SUFFIXES, download_pretrained_model, download_weights, is_pretrained_name
from reid.models.importers.conversion import UnsupportedWeightsError, load_whole
from reid.models.importers.detection import import_network
from reid.models.model_file import is_model_file, load_model
from reid.models.network import Network
from reid.models.pretrained import FILE_SUFFIXES, HUB_NAME
from reid.models.training_checkpoint import load_checkpoint_network
from reid.utils import file_types
from reid.utils.errors import ReidError
from reid.utils.files import StrPath
from reid.utils.logger import logger

IMPORTED_FILE_TYPES = (file_types.ZIP_CHECKPOINT, file_types.LEGACY_CHECKPOINT, file_types.SAFETENSORS)


@dataclass(frozen=True)
class LoadedModel:
    name: str  # as the user gave it
    path: Path
    network: Network  # on the CPU, in evaluation mode

    def load_for_size(self, size: tuple[int, int]) -> Network:
        """Return the network from which a run at `size` starts.

        That is the model at its own input size, except for an imported transformer, whose weights depend on the size.
        """
        is_resized = size != self.network.architecture.size and _is_foreign_file(self.path)
        return (
            import_network(self.path, size)[0] if is_resized and self.network.backbone.family == "vit" else self.network
        )


def resolve_model(model: StrPath) -> LoadedModel:
    """Load the file `model` or, if there is no such file, download the model of that name."""
    path = Path(model)
    if not path.is_file():
        path = _download_model(path)
    if file_types.identify_file_type(path) == file_types.TRAINING_CHECKPOINT:
        return LoadedModel(str(model), path, load_checkpoint_network(path))
    if not _is_foreign_file(path):
        return LoadedModel(str(model), path, load_model(path))
    network, sentences = import_network(path)
    logger.info(f"{model}: {' '.join(sentences)}")
    return LoadedModel(str(model), path, network)


def load_network(model: StrPath) -> Network:
    """Return `model` as a trainable `torch.nn.Module`, on the CPU and in evaluation mode.

    `model` is anything that `--model` takes.

    >>> import torch
    >>> network = load_network("runs/new-site/model.safetensors").train()
    >>> images = torch.rand(4, 3, *network.architecture.size)
    >>> network(images).shape == (4, network.feature_dim), len(network.forward_features(images))
    (True, 4)
    """
    return resolve_model(model).network


def _is_foreign_file(path: Path) -> bool:
    return file_types.identify_file_type(path) in IMPORTED_FILE_TYPES and not is_model_file(path)


def _download_model(absent_path: Path) -> Path:
    """Return the cached file of a pretrained model's name, or of a hub repository that holds one of our models."""
    name = absent_path.as_posix()
    if is_pretrained_name(name):
        return download_pretrained_model(name)
    # A mistyped path, such as runs/demo, must not be sent to the hub.
    if not HUB_NAME.fullmatch(name) or name.endswith(FILE_SUFFIXES) or absent_path.parent.exists():
        raise ReidError(
            f"There is no model file {absent_path}. A run writes one as RUN/model.safetensors. The pretrained models "
            f"are {', '.join(OSNET_FILE_SUFFIXES)}, timm/NAME, and OWNER/NAME on the Hugging Face hub."
        )
    path = download_weights(name, None)
    if not is_model_file(path):
        raise ReidError(f"The repository {name} holds no model file of reid. Download its weights, and give that file.")
    return path


def replace_head(network: Network, architecture: Architecture) -> Network:
    """Return a network of `architecture` with a copy of the backbone of `network`, and a new neck and projection."""
    new_network = Network(architecture)
    try:
        load_whole(new_network.backbone, network.backbone.state_dict(), architecture.backbone)
    except UnsupportedWeightsError as error:
        raise ReidError(f"The model does not fit model.height and model.width: {error}.") from None
    return new_network.eval()

"""Import of another tool's checkpoint as a network that gives that tool's features."""

from dataclasses import asdict, replace
from pathlib import Path

from reid.config.validation import validate_section
from reid.models.importers.checkpoint import read_checkpoint
from reid.models.importers.conversion import Conversion, UnsupportedWeightsError, load_whole, unwrap_state_dict
from reid.models.importers.fastreid import convert_fastreid
from reid.models.importers.identification import describe_training_data, describe_unknown_weights
from reid.models.importers.resnet import find_anti_aliased_name
from reid.models.importers.timm_model import convert_timm, read_timm_config
from reid.models.importers.torchreid import convert_osnet, convert_resnet
from reid.models.importers.transreid import convert_transreid
from reid.models.model_file import StoredArchitecture
from reid.models.network import Network, build_unloaded_network
from reid.utils.errors import ReidError


def import_network(path: Path, size: tuple[int, int] | None = None) -> tuple[Network, list[str]]:
    """Return the network in the checkpoint `path`, in evaluation mode, and sentences that describe it to the user.

    `size` replaces the input size that the file suggests.
    """
    try:
        conversion = _convert_checkpoint(path, size)
        architecture = conversion.architecture
        if size:
            architecture = replace(architecture, height=size[0], width=size[1])
        validate_section(StoredArchitecture, asdict(architecture), f"{path} cannot be used: its")
        network = build_unloaded_network(architecture)
        load_whole(network.backbone, conversion.tensors, conversion.description)
    except UnsupportedWeightsError as error:
        raise ReidError(f"{path} cannot be used: {error}.") from None
    except (LookupError, TypeError, ValueError, ArithmeticError, RuntimeError) as error:  # a wrong rank, type or layout
        raise ReidError(f"{path} cannot be used: its tensors or settings are malformed ({error!r:.200}).") from None
    network.register_normalization()
    summary = f"{conversion.description}, for images of {architecture.height} x {architecture.width}."
    return network.eval(), [summary, *conversion.notes, *describe_training_data(conversion.identity_count)]


def _convert_checkpoint(path: Path, size: tuple[int, int] | None) -> Conversion:
    checkpoint = read_checkpoint(path)
    tensors = unwrap_state_dict(checkpoint.tensors)
    if timm_config := read_timm_config(path):
        return convert_timm(tensors, timm_config, size)
    if checkpoint.architecture_name and _is_timm_name(checkpoint.architecture_name):
        return convert_timm(tensors, {"architecture": checkpoint.architecture_name}, size)
    if name := find_anti_aliased_name(f"{path.parent.name}/{path.name} {checkpoint.architecture_name}"):
        raise UnsupportedWeightsError(f"it is a {name}, whose layers differ from those of a plain ResNet")
    conversion = (
        convert_osnet(tensors)
        or convert_fastreid(tensors, path)
        or convert_resnet(tensors)
        or convert_transreid(tensors)
    )
    if conversion is None:
        raise UnsupportedWeightsError(f"it is {describe_unknown_weights(checkpoint.tensors)}")
    return conversion


def _is_timm_name(name: str) -> bool:
    import timm

    return timm.is_model(name)

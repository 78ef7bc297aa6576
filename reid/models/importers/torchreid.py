"""OSNets and ResNets as torchreid saves them. BoxMOT ships the same files, and torchvision's ResNets fit too."""

from collections.abc import Mapping

from torch import Tensor

from reid.models.backbones.osnet import FULL_WIDTH_CHANNELS, OSNET_LAYOUTS
from reid.models.importers.conversion import (
    Conversion,
    UnsupportedWeightsError,
    count_rows,
    make_imported_architecture,
    rename_keys,
)
from reid.models.importers.resnet import FIRST_BLOCK_KEY, infer_resnet_layout

OSNET_KEY = "conv2.0.gate.fc1.weight"
# OSNet-AIN's code names the streams and the transitions differently from OSNet's.
OSNET_REPLACEMENTS: dict[str, str | None] = {
    r"classifier\.": None,
    r"(conv\d\.\d)\.conv2\.0\.layers\.0\.": r"\1.conv2a.",
    **{rf"(conv\d\.\d)\.conv2\.{index}\.layers\.": rf"\1.conv2{letter}." for index, letter in enumerate("bcd", 1)},
    r"pool(\d)\.": r"conv\1.2.",
}


def convert_osnet(tensors: Mapping[str, Tensor]) -> Conversion | None:
    if OSNET_KEY not in tensors:
        return None
    variant = "plain"
    if "conv2.0.IN.weight" in tensors:
        variant = "ibn" if "conv2.0.conv3.bn.weight" in tensors else "ain"
    stem_channels = count_rows(tensors, "conv1.conv.weight")
    layout = stem_channels / FULL_WIDTH_CHANNELS[0], variant
    name = next((name for name, candidate in OSNET_LAYOUTS.items() if candidate == layout), None)
    if name is None:
        raise UnsupportedWeightsError(f"it is an OSNet whose stem has {stem_channels} channels, not 16, 32, 48 or 64")
    options = {"embedding_dim": count_rows(tensors, "fc.0.weight"), "relu": True}
    return Conversion(
        f"torchreid's {name}",
        make_imported_architecture(name, options),
        rename_keys(tensors, OSNET_REPLACEMENTS),
        count_rows(tensors, "classifier.weight"),
    )


def convert_resnet(tensors: Mapping[str, Tensor]) -> Conversion | None:
    if FIRST_BLOCK_KEY not in tensors:
        return None
    name, fields = infer_resnet_layout(tensors)
    embedding_dim = count_rows(tensors, "fc.0.weight")
    options = {"embedding_dim": embedding_dim, "norm": embedding_dim > 0, "relu": embedding_dim > 0}
    is_fc512 = embedding_dim > 0 and fields["ibn"] == "none"  # torchreid's only ResNet with a last stride of 1
    is_torchreid = "classifier.weight" in tensors or embedding_dim > 0
    return Conversion(
        f"{'torchreid' if is_torchreid else 'torchvision'}'s {name}",
        make_imported_architecture(name, options, last_stride=1 if is_fc512 else 2, **fields),
        rename_keys(tensors, {r"classifier\." if is_torchreid else r"fc\.(weight|bias)": None}),
        count_rows(tensors, "classifier.weight"),
    )

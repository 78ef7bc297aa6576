"""Vision transformers as TransReID's code saves them, which TransReID-SSL and PersonViT use."""

from collections.abc import Mapping
from math import prod

from torch import Tensor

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

PREFIXES = ("base.", "backbone.", "")  # after supervised training, after self-supervised training, and alone
REQUIRED_KEYS = ("cls_token", "pos_embed", "patch_embed.proj.weight", "blocks.0.attn.qkv.weight")
# The authors' features are taken before `bottleneck`, which like the others here serves only their training losses.
TRAINING_ONLY_KEY = r"(bottleneck|classifier|head|fc)\.|masked_embed$"
MEAN = STD = (0.5, 0.5, 0.5)
INPUT_SIZES = (PERSON_INPUT_SIZE, (384, 128), (384, 192))
OVERLAPPING_STRIDES = (14, 12, 11)


def convert_transreid(tensors: Mapping[str, Tensor]) -> Conversion | None:
    prefix = next((prefix for prefix in PREFIXES if all(prefix + key in tensors for key in REQUIRED_KEYS)), None)
    if prefix is None:
        return None
    from reid.models.backbones.vit import CONV_STEM_STRIDE, compute_grid_size  # imports timm

    transformer = select_prefix(tensors, prefix)
    if "sie_embed" in transformer:
        raise UnsupportedWeightsError(
            "it is a TransReID with an embedding for each of its training cameras (sie_embed), which other cameras lack"
        )
    has_conv_stem = "patch_embed.conv.0.weight" in transformer
    patch_size = transformer["patch_embed.proj.weight"].shape[-1] * (CONV_STEM_STRIDE if has_conv_stem else 1)
    _, token_count, dim = transformer["pos_embed"].shape
    candidates = [
        (size, stride)
        for stride in (patch_size, *OVERLAPPING_STRIDES)
        for size in INPUT_SIZES
        if prod(compute_grid_size(size, patch_size, stride)) == token_count - 1
    ]
    if not candidates:
        raise UnsupportedWeightsError(
            f"it is a ViT whose {token_count - 1} patches of {patch_size} pixels fit no usual size of a crop. "
            "If it is timm's, give its name as timm/NAME, or put its config.json beside it"
        )
    (height, width), stride = candidates[0]
    depth = count_indices(transformer, "blocks.")
    options = {"dim": dim, "depth": depth, "patch_size": patch_size, "stride": stride, "conv_stem": has_conv_stem}
    return Conversion(
        f"TransReID's ViT with {depth} blocks of width {dim}",
        make_imported_architecture("vit", options, height=height, width=width, mean=MEAN, std=STD),
        rename_keys(tensors, {f"({prefix})?({TRAINING_ONLY_KEY})": None, prefix: "model."}),
        count_rows(tensors, "classifier.weight"),
    )

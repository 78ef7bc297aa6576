"""The three kinds of component that other packages can add, and the settings that select them."""

from collections.abc import Mapping

from reid.utils.plugins import PluginGroup

RESNET_NAMES = tuple(f"resnet{depth}" for depth in (10, 18, 34, 50, 101, 152))
OSNET_NAMES = tuple(
    f"osnet_{variant}{width}" for variant in ("", "ibn_", "ain_") for width in ("x0_25", "x0_5", "x0_75", "x1_0")
)
TIMM_PREFIX = "timm/"

BACKBONES = PluginGroup(
    "reid.backbones",
    "model.backbone",
    "model.options",
    (*RESNET_NAMES, *OSNET_NAMES, "vit"),
    builtin_prefix=TIMM_PREFIX,
)
LOSSES = PluginGroup("reid.losses", "loss.name", "loss.options", ("none",), argument_count=2)
METHODS = PluginGroup("reid.methods", "adapt.method", "adapt.options", ("camera_aware", "exemplar"), argument_count=1)
PLUGIN_GROUPS = (BACKBONES, LOSSES, METHODS)


def is_plain_resnet(backbone: str, options: Mapping[str, object]) -> bool:
    """Return whether the backbone is a ResNet with no embedding head, for which the recipes are written."""
    return backbone in RESNET_NAMES and not options

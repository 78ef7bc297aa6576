"""Construction of a backbone by name."""

from reid.config.plugins import BACKBONES, TIMM_PREFIX
from reid.models.architecture import Architecture
from reid.models.backbones.base import Backbone
from reid.models.backbones.embedding_resnet import EmbeddingResNet
from reid.models.backbones.osnet import OSNET_LAYOUTS, OSNet
from reid.models.backbones.resnet import RESNET_LAYOUTS, ResNet
from reid.utils.errors import ReidError, format_exception


def build_backbone(architecture: Architecture) -> Backbone:
    """Return the built-in or plugin backbone that `architecture` names, with newly initialised weights."""
    name = architecture.backbone
    if BACKBONES.is_builtin(name):
        try:
            return _build_builtin_backbone(architecture)
        except ReidError:
            raise
        except Exception as error:  # the options are untyped, and timm's models have no common exception type
            raise ReidError(
                f"The backbone {name} cannot be built with model.options {architecture.options!r:.200} for images of "
                f"{architecture.height} x {architecture.width}: {format_exception(error)}."
            ) from error
    backbone = BACKBONES.load_factory(name, architecture.options)()
    if not isinstance(backbone, Backbone):
        raise ReidError(f"model.backbone {name} must build a reid.Backbone; got {type(backbone).__name__}.")
    return backbone


def _build_builtin_backbone(architecture: Architecture) -> Backbone:
    name, options = architecture.backbone, architecture.options
    if name in RESNET_LAYOUTS:
        layout = name, architecture.channels, architecture.ibn, architecture.last_stride, architecture.last_dilation
        return EmbeddingResNet(*layout, **options) if options else ResNet(*layout)
    if name in OSNET_LAYOUTS:
        return OSNet(name, **options)
    # These two import timm, which takes about a second.
    from reid.models.backbones.timm_backbone import build_timm_backbone
    from reid.models.backbones.vit import build_vit

    if name == "vit":
        return build_vit(architecture.size, **options)
    return build_timm_backbone(name.removeprefix(TIMM_PREFIX), architecture.size, **options)

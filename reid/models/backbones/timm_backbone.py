"""Any timm model as a backbone. Importing this module imports timm, which takes about a second."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import timm
import torch
from timm.models import group_parameters
from torch import Tensor, nn

from reid.models.backbones.base import EMBEDDING_REDUCTION, Backbone, FeatureInfo
from reid.models.backbones.subsampling import replace_unsafe_convolutions
from reid.utils.errors import ReidError, format_suggestion

MAX_PATCH_SIZE = 64
# Options come from model files too, so none may make timm read a file or download one.
LOADING_OPTION_PREFIXES = ("pretrained", "checkpoint", "cache_dir")


class TimmBackbone(Backbone):
    """Yields the last feature maps of `model`, and then its embedding: the input of the classifier that it lacks.

    The stem is empty, so camera styles apply to the normalised images. A transformer's maps are its patch tokens, and
    its patch embedding is frozen, which stabilises training (Chen et al. 2021).
    """

    def __init__(self, model: Any, size: tuple[int, int]) -> None:
        super().__init__()
        self.model, self.grid_size = model, (0, 0)
        replace_unsafe_convolutions(model)
        with torch.no_grad():
            features = model.eval().forward_features(torch.zeros(1, 3, *size))
            embedding_dim = model.forward_head(features, pre_logits=True).shape[1]
        model.train()
        if not isinstance(features, Tensor) or features.ndim not in (3, 4):
            raise ValueError("its features are neither maps nor tokens")
        if features.ndim == 3:
            self.grid_size = _find_grid_size(model, features.shape[1], size)
            getattr(model, "patch_embed", nn.Identity()).requires_grad_(False)
        has_batch_norm = any(isinstance(module, nn.BatchNorm2d) for module in model.modules())
        has_layer_norm = any(isinstance(module, nn.LayerNorm) for module in model.modules())
        self.family = "convnet" if has_batch_norm and not has_layer_norm and features.ndim == 4 else "vit"
        self.is_channels_last = getattr(model, "output_fmt", "") == "NHWC" or features.shape[1] != model.num_features
        _, channels, height, _ = self._to_maps(features).shape
        self.feature_info = [FeatureInfo(channels, size[0] // height), FeatureInfo(embedding_dim, EMBEDDING_REDUCTION)]

    def _to_maps(self, features: Tensor) -> Tensor:
        if features.ndim == 3:
            return features[:, -math.prod(self.grid_size) :].transpose(1, 2).unflatten(2, self.grid_size)
        return features.permute(0, 3, 1, 2) if self.is_channels_last else features

    def forward_stem(self, images: Tensor) -> Tensor:
        return images

    def forward_stages(self, maps: Tensor) -> Iterator[Tensor]:
        features = self.model.forward_features(maps)
        yield self._to_maps(features)
        yield self.model.forward_head(features, pre_logits=True)

    def group_parameters_by_depth(self) -> list[list[nn.Parameter]]:
        if not hasattr(self.model, "group_matcher"):
            return super().group_parameters_by_depth()
        groups = group_parameters(self.model, self.model.group_matcher(), return_values=True)
        return [groups[depth] for depth in sorted(groups)]


def _find_grid_size(model: Any, token_count: int, size: tuple[int, int]) -> tuple[int, int]:
    """Return the rows and columns of the patch tokens, which follow any class and register tokens."""
    patch_count = token_count - getattr(model, "num_prefix_tokens", 0)
    declared_size = getattr(getattr(model, "patch_embed", None), "grid_size", None) or (0, 0)
    candidates = [declared_size, *((size[0] // stride, size[1] // stride) for stride in range(1, MAX_PATCH_SIZE + 1))]
    for count in (patch_count, patch_count - 1):  # some models have a class token and do not declare it
        for rows, columns in candidates:
            if rows * columns == count > 0:
                return rows, columns
    raise ValueError(f"its {token_count} tokens form no grid")


def validate_timm_name(name: str) -> None:
    if not timm.is_model(name):
        raise ReidError(
            f"timm {timm.__version__} has no model {name[:100]}. {format_suggestion(name, timm.list_models())}"
        )


def create_timm_model(name: str, size: tuple[int, int], options: Mapping[str, Any], **arguments: Any) -> Any:
    """Return timm's model `name` for inputs of `size`. `options` may be untrusted, and `arguments` may not."""
    validate_timm_name(name)
    if loading_options := [key for key in options if key.startswith(LOADING_OPTION_PREFIXES)]:
        raise ValueError(f"the option {loading_options[0]} is not permitted")
    pretrained_config = timm.get_pretrained_cfg(name)
    size_option = {"img_size": size} if pretrained_config and pretrained_config.fixed_input_size else {}
    return timm.create_model(name, **{**options, **size_option, "num_classes": 0, **arguments})


def build_timm_backbone(name: str, size: tuple[int, int], /, **options: Any) -> TimmBackbone:
    return TimmBackbone(create_timm_model(name, size, options), size)

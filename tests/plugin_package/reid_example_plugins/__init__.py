"""A backbone, a loss and an adaptation method that use only the public names of reid."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional as F

import reid


def make_conv_block(in_channels: int, out_channels: int, dropout: float = 0.0) -> nn.Module:
    conv = nn.Conv2d(in_channels, out_channels, 3, stride=2, padding=1, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels), nn.ReLU(), nn.Dropout2d(dropout))


class SmallConvNet(reid.Backbone):
    """`model.backbone small_convnet`. The arguments come from `model.options`."""

    def __init__(self, width: int = 8, stage_count: int = 2, dropout: float = 0.1) -> None:
        super().__init__()
        self.stem = make_conv_block(3, width)
        self.stages = nn.ModuleList(
            make_conv_block(width * 2**index, width * 2 ** (index + 1), dropout) for index in range(stage_count)
        )
        self.feature_info = [
            reid.FeatureInfo(channels=width * 2 ** (index + 1), reduction=2 ** (index + 2))
            for index in range(stage_count)
        ]

    def forward_stem(self, images: Tensor) -> Tensor:
        return self.stem(images)

    def forward_stages(self, maps: Tensor) -> Iterator[Tensor]:
        for stage in self.stages:
            maps = stage(maps)
            yield maps


class CentreLoss(nn.Module):
    """`loss.name centre` (Wen et al. 2016). Arguments after the first two come from `loss.options`."""

    def __init__(self, feature_dim: int, class_count: int, initial_std: float = 1.0) -> None:
        super().__init__()
        self.centres = nn.Parameter(initial_std * torch.randn(class_count, feature_dim))

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        return F.mse_loss(features, self.centres[labels])


class InstanceDiscrimination(reid.Adaptation):
    """`adapt.method instance` (Wu et al. 2018). Arguments after `setup` come from `adapt.options`."""

    def __init__(self, setup: reid.AdaptationSetup, temperature: float = 0.1, momentum: float = 0.5) -> None:
        super().__init__(setup)
        self.temperature = temperature
        self.momentum.fill_(momentum)

    def compute_target_losses(self, batch: dict[str, Tensor]) -> tuple[dict[str, Tensor], Tensor]:
        features = F.normalize(self.compute_features(batch["images"]))
        logits = self.memory(features) / self.temperature
        return {"instance": F.cross_entropy(logits, batch["indices"])}, features

"""The description of a network that model files store."""

from dataclasses import dataclass, field
from typing import Any

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Architecture:
    """The `model` settings and the input normalisation. A new field needs a default, which stored files then get."""

    backbone: str
    channels: int
    ibn: str
    last_stride: int
    last_dilation: int
    pooling: str
    bands: tuple[int, ...]  # stripe counts of the backbone's last stages
    neck: bool
    projection: int
    height: int
    width: int
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    options: dict[str, Any] = field(default_factory=dict)  # keyword arguments of the backbone

    @property
    def size(self) -> tuple[int, int]:
        return self.height, self.width

"""Inference with PyTorch."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from reid.data.pixels import ImageInput
from reid.models.embedding import embed_images
from reid.models.fingerprint import compute_fingerprint
from reid.models.loading import resolve_model
from reid.runtime.device import choose_runtime
from reid.utils.files import StrPath


class TorchEngine:
    """Runs a model file, another tool's checkpoint or a pretrained model."""

    name = "pytorch"

    def __init__(self, path: StrPath, device: str, precision: str) -> None:
        runtime = choose_runtime(device, precision)
        self._unfused_network = resolve_model(path).network
        self.network = self._unfused_network.to_device(runtime.device, runtime.bf16).fuse_for_inference()
        self.feature_dim = self.network.feature_dim

    @cached_property
    def fingerprint(self) -> str:
        return compute_fingerprint(self._unfused_network)

    def embed_images(self, images: Sequence[ImageInput], *, normalize: bool) -> np.ndarray:
        """Return the features (N, D) of `images`."""
        return embed_images(self.network, images, normalize=normalize).cpu().numpy()

"""Tracing of a network to an ONNX graph, and its verification against PyTorch."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from reid.data.store import to_images
from reid.models.network import Network
from reid.retrieval.engines.sessions import create_onnxruntime_session
from reid.retrieval.input_formats import InputFormat
from reid.utils.errors import ReidError

VERIFIED_BATCH_SIZES = (1, 2, 14)
MIN_COSINE_SIMILARITY = 0.9999
MIN_FEATURE_PEAK = 1e-4  # a normal number in float16


class ExportWrapper(nn.Module):
    """Maps images in `input_format` to unit features (B, D): those of `network`, times `projection` if given."""

    mean: Tensor
    std: Tensor
    projection: Tensor | None

    def __init__(self, network: Network, input_format: InputFormat, projection: np.ndarray | None) -> None:
        super().__init__()
        self.network, self.input_format = network, input_format
        self.register_buffer("mean", torch.tensor(input_format.mean, dtype=torch.float32).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(input_format.std, dtype=torch.float32).view(3, 1, 1))
        self.register_buffer("projection", None if projection is None else torch.from_numpy(projection))

    def forward(self, images: Tensor) -> Tensor:
        features = self.embed_unit_range(images.float() * self.std + self.mean)
        # Dividing by the peak first keeps the sum of squares within the range of float16.
        features = features / features.abs().amax(1, keepdim=True).clamp(min=MIN_FEATURE_PEAK)
        return features / (features * features).sum(1, keepdim=True).clamp(min=MIN_FEATURE_PEAK).sqrt()

    def embed_unit_range(self, images: Tensor) -> Tensor:
        """Return the unnormalised features (B, D) of `images` (B, 3, H, W) in [0, 1]."""
        features = self.network(images)
        return features if self.projection is None else F.linear(features, self.projection)


def trace_module(module: ExportWrapper, opset_version: int) -> onnx.ModelProto:
    """Return `module` as an ONNX model with a dynamic batch size."""
    example_images = module.input_format.encode_pixels(_make_test_pixels(module.network.architecture.size)[:2])
    with silence_logger("torch.onnx"):
        program = torch.onnx.export(
            module.eval(),
            (torch.from_numpy(example_images),),
            input_names=["images"],
            output_names=["embeddings"],
            dynamic_shapes=[{0: "batch"}],
            opset_version=opset_version,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, which contain local paths
    return program.model_proto


def verify_graph(model: onnx.ModelProto, module: ExportWrapper) -> dict[int, float]:
    """Return the minimum cosine similarity of the features of `model` to PyTorch's, by batch size.

    Raises an error if one does not exceed MIN_COSINE_SIMILARITY.
    """
    session, pixels = create_onnxruntime_session(model), _make_test_pixels(module.network.architecture.size)
    images = to_images(torch.from_numpy(pixels), module.network.device)
    expected_features = F.normalize(module.embed_unit_range(images)).numpy()
    min_cosines = {}
    for batch_size in VERIFIED_BATCH_SIZES:
        features = session(module.input_format.encode_pixels(pixels[:batch_size]))
        min_cosine = float(np.sum(features * expected_features[:batch_size], axis=1).min())
        if not min_cosine > MIN_COSINE_SIMILARITY:  # negated, so that NaN fails
            raise ReidError(
                f"ONNX and PyTorch disagree at batch size {batch_size} (cosine similarity {min_cosine:.6f}), so "
                "nothing was written. Try other versions of onnxscript and onnxruntime."
            )
        min_cosines[batch_size] = min_cosine
    return min_cosines


def _make_test_pixels(size: tuple[int, int]) -> np.ndarray:
    """Return a fixed uint8 batch (B, H, W, 3) of smooth random patterns with added noise."""
    generator = torch.Generator().manual_seed(0)
    coarse_patterns = torch.rand(max(VERIFIED_BATCH_SIZES), 3, 8, 4, generator=generator)
    patterns = F.interpolate(coarse_patterns, size, mode="bilinear")
    images = 235 * patterns + 20 * torch.rand(patterns.shape, generator=generator)
    return images.to(torch.uint8).permute(0, 2, 3, 1).numpy()


@contextmanager
def silence_logger(name: str) -> Iterator[None]:
    """Suppress warnings and the records of the logger `name`, and restore the caller's settings on exit."""
    library_logger = logging.getLogger(name)
    previous_level = library_logger.level
    library_logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        library_logger.setLevel(previous_level)

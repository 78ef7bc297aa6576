"""The steps from a network to a verified ONNX model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from reid.data.images import decode_blocks
from reid.models.embedding import embed_images
from reid.models.fingerprint import compute_fingerprint
from reid.models.network import Network
from reid.retrieval.engines.onnx_engine import OnnxEngine
from reid.retrieval.export.compression import NEIGHBOUR_COUNT, fit_projection, measure_neighbour_change
from reid.retrieval.export.graph import ExportWrapper, trace_module, verify_graph
from reid.retrieval.export.quantization import quantize_graph
from reid.retrieval.input_formats import INPUT_FORMATS
from reid.utils.errors import ReidError
from reid.utils.files import compute_digest

OPSET_VERSION = 18
OPENCV_OPSET_VERSION = 20  # the first with a Gelu operator; OpenCV crashes on loading the decomposed form
MIN_IMAGE_COUNT = 32
MAX_PROJECTION_IMAGE_COUNT, MAX_CALIBRATION_IMAGE_COUNT, MAX_VALIDATION_IMAGE_COUNT = 4096, 128, 1024
MAX_INT8_NEIGHBOUR_CHANGE = 0.1  # about 1 point of mAP


@dataclass(frozen=True)
class ExportedModel:
    model: onnx.ModelProto
    min_cosines: dict[int, float]  # of the float32 graph to PyTorch, by batch size
    neighbour_changes: dict[str, float]  # by the option that caused them


def export_network(
    network: Network, consumer: str | None, int8: bool, dimensions: int | None, paths: Sequence[str]
) -> ExportedModel:
    """Return the unfused `network` as an ONNX model for `consumer`. `int8` and `dimensions` are fitted on `paths`."""
    fingerprint, (height, width) = compute_fingerprint(network), network.architecture.size
    network = network.fuse_for_inference()
    paths = [paths[index] for index in np.random.default_rng(0).permutation(len(paths)).tolist()]
    if (int8 or dimensions) and len(paths) < (min_count := max(MIN_IMAGE_COUNT, dimensions or 0)):
        raise ReidError(f"These options need at least {min_count} images in --data; got {len(paths)}.")

    projection, neighbour_changes = None, {}
    if dimensions:
        if dimensions >= network.feature_dim:
            raise ReidError(f"--dimensions must be below the model's {network.feature_dim}; got {dimensions}.")
        features = embed_images(network, paths[: max(MAX_PROJECTION_IMAGE_COUNT, dimensions)]).numpy()
        projection = fit_projection(features, dimensions)
        neighbour_changes["dimensions"] = measure_neighbour_change(features, features @ projection.T)
        fingerprint = compute_digest(fingerprint.encode() + projection.tobytes())

    module = ExportWrapper(network, INPUT_FORMATS[consumer], projection)
    model = trace_module(module, OPENCV_OPSET_VERSION if consumer == "opencv" else OPSET_VERSION)
    min_cosines = verify_graph(model, module)
    metadata = {"model": fingerprint, "height": str(height), "width": str(width), "resize": "bilinear"}
    metadata |= {"consumer": consumer} if consumer else {}
    onnx.helper.set_model_props(model, metadata)

    if int8:
        model, neighbour_changes["int8"] = _quantize_and_validate(model, module, paths)
        onnx.helper.set_model_props(model, metadata | {"model": compute_digest(model.SerializeToString())})
    return ExportedModel(model, min_cosines, neighbour_changes)


def _quantize_and_validate(
    model: onnx.ModelProto, module: ExportWrapper, paths: Sequence[str]
) -> tuple[onnx.ModelProto, float]:
    """Return `model` in int8, and the fraction of neighbours that change among images not used for calibration."""
    calibration_count = min(MAX_CALIBRATION_IMAGE_COUNT, len(paths) // 2)
    calibration_paths = paths[:calibration_count]
    validation_paths = paths[calibration_count:][:MAX_VALIDATION_IMAGE_COUNT]
    (pixels,) = decode_blocks(calibration_paths, module.network.architecture.size, "Calibrating")
    is_transformer = module.network.backbone.family == "vit"
    quantized_model = quantize_graph(model, module.input_format.encode_pixels(pixels), is_transformer)
    neighbour_change = measure_neighbour_change(
        OnnxEngine(model, "onnxruntime").embed_images(validation_paths),
        OnnxEngine(quantized_model, "onnxruntime").embed_images(validation_paths),
    )
    if neighbour_change > MAX_INT8_NEIGHBOUR_CHANGE:
        raise ReidError(
            f"--int8 changes {neighbour_change:.1%} of the crops' {NEIGHBOUR_COUNT} nearest neighbours, above the "
            f"limit of {MAX_INT8_NEIGHBOUR_CHANGE:.0%}, so nothing was written. Export without --int8, and run that "
            "file with --precision auto."
        )
    return quantized_model, neighbour_change

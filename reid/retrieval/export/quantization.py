"""Static quantisation of an ONNX graph to int8."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx

from reid.retrieval.engines.libraries import import_onnxruntime
from reid.retrieval.engines.rewriting import merge_separable_convolutions
from reid.retrieval.export.graph import silence_logger

CONVNET_OPERATORS, TRANSFORMER_OPERATORS = ["Conv", "Add", "Relu", "MaxPool"], ["MatMul"]


def quantize_graph(
    model: onnx.ModelProto, calibration_images: Iterable[np.ndarray], is_transformer: bool
) -> onnx.ModelProto:
    """Return `model` with int8 weights and uint8 activations, calibrated on `calibration_images`, each (3, H, W).

    The first convolution stays in float32, since it is the most sensitive to rounding.
    """
    import_onnxruntime()
    from onnxruntime import quantization

    model = merge_separable_convolutions(model)
    convolution_names = [node.name for node in model.graph.node if node.op_type == "Conv"]
    inputs = ({"images": image[None]} for image in calibration_images)
    with tempfile.TemporaryDirectory() as directory, silence_logger(""):
        path = Path(directory, "int8.onnx")
        quantization.quantize_static(
            model,
            path,
            SimpleNamespace(get_next=lambda: next(inputs, None)),
            op_types_to_quantize=TRANSFORMER_OPERATORS if is_transformer else CONVNET_OPERATORS,
            nodes_to_exclude=convolution_names[:1],
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"MatMulConstBOnly": True},
        )
        return onnx.load(path)

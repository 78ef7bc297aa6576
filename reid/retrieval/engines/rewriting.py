"""A rewrite of an ONNX graph that makes OSNet faster in bf16 and int8."""

import copy
from collections import Counter
from typing import Any

import onnx
from onnx import helper, numpy_helper

MAX_MERGED_CHANNELS = 32  # the dense kernel's cost grows with the square of the channel count


def merge_separable_convolutions(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy of `model` in which each narrow pointwise and depthwise pair is one dense convolution.

    The dense kernel is the product of the two kernels. It needs more multiplications, but matrix instructions can
    compute it, and they cannot compute a depthwise convolution.
    """
    model = copy.deepcopy(model)
    graph = model.graph
    initializers = {tensor.name: tensor for tensor in graph.initializer}
    use_counts = Counter(name for node in graph.node for name in node.input)
    convolutions = {
        node.output[0]: node
        for node in graph.node
        if node.op_type == "Conv" and node.input[1] in initializers and use_counts[node.input[1]] == 1
    }
    for depthwise in convolutions.values():
        pointwise = convolutions.get(depthwise.input[0])
        if pointwise is None or use_counts[depthwise.input[0]] > 1:
            continue
        pointwise_kernel, depthwise_kernel = initializers[pointwise.input[1]], initializers[depthwise.input[1]]
        channel_count = depthwise_kernel.dims[0]
        is_depthwise = _get_attributes(depthwise).get("group") == channel_count == pointwise_kernel.dims[0]
        is_narrow = max(pointwise_kernel.dims) <= MAX_MERGED_CHANNELS
        if is_depthwise and is_narrow and _is_linear_pointwise(pointwise, pointwise_kernel):
            dense_kernel = numpy_helper.to_array(depthwise_kernel) * numpy_helper.to_array(pointwise_kernel)
            depthwise_kernel.CopyFrom(numpy_helper.from_array(dense_kernel, depthwise_kernel.name))
            next(attribute for attribute in depthwise.attribute if attribute.name == "group").i = 1
            depthwise.input[0] = pointwise.input[0]
            graph.node.remove(pointwise)
            graph.initializer.remove(pointwise_kernel)
    del graph.value_info[:]  # it holds the old kernels' shapes
    return model


def _is_linear_pointwise(node: onnx.NodeProto, kernel: onnx.TensorProto) -> bool:
    """Return whether `node` only mixes channels. With a bias, it would not commute with the next layer's padding."""
    attributes = _get_attributes(node)
    has_bias = len(node.input) > 2
    changes_positions = any(attributes.get("pads", [])) or any(stride > 1 for stride in attributes.get("strides", []))
    return kernel.dims[2:] == [1, 1] and attributes.get("group", 1) == 1 and not (has_bias or changes_positions)


def _get_attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}

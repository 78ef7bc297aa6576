"""An ONNX graph loaded in ONNX Runtime or in OpenVINO, as a function from a batch of images to their features."""

import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import onnx

from reid.retrieval.engines.libraries import import_onnxruntime, import_openvino
from reid.retrieval.engines.rewriting import merge_separable_convolutions

type Session = Callable[[np.ndarray], np.ndarray]

BATCH_SIZE = 4  # larger batches are slower per image, since their feature maps leave the processor's cache
ONNXRUNTIME_LOG_LEVEL_ERROR = 3
# OpenVINO's bindings release the GIL while they initialise C++ statics, so concurrent first calls can deadlock.
OPENVINO_LOCK = threading.Lock()


def create_onnxruntime_session(model: onnx.ModelProto) -> Session:
    """Return a session that runs `model` on the CPU."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = _get_thread_count()
    options.log_severity_level = ONNXRUNTIME_LOG_LEVEL_ERROR
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return lambda images: session.run(None, {"images": images})[0]


def create_openvino_session(model: onnx.ModelProto, prefers_bf16: bool) -> Session:
    """Return a session that runs `model` on the CPU; in bf16 if `prefers_bf16` and the processor supports it."""
    core = import_openvino().Core()
    uses_bf16 = prefers_bf16 and "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    graph = core.read_model((merge_separable_convolutions(model) if uses_bf16 else model).SerializeToString())
    properties = {
        "INFERENCE_PRECISION_HINT": "bf16" if uses_bf16 else "f32",
        "INFERENCE_NUM_THREADS": _get_thread_count(),
        "ENABLE_CPU_PINNING": False,
    }

    @cache
    def compile_graph(input_shape: tuple[int, ...]) -> Any:
        """A static shape runs faster than a dynamic batch size."""
        static_graph = graph.clone()
        static_graph.reshape(list(input_shape))
        return core.compile_model(static_graph, "CPU", properties)

    def run_graph(images: np.ndarray) -> np.ndarray:
        with OPENVINO_LOCK:
            return compile_graph(images.shape).create_infer_request().infer(images)[0]

    return run_graph


def split_batches(pixels: np.ndarray) -> list[np.ndarray]:
    """Split `pixels` into batches of BATCH_SIZE and then single images, so that a session sees only two shapes."""
    batched_count = len(pixels) - len(pixels) % BATCH_SIZE
    starts = [*range(0, batched_count, BATCH_SIZE), *range(batched_count, len(pixels))]
    return np.split(pixels, starts[1:])


def _get_thread_count() -> int:
    """Return OMP_NUM_THREADS, which PyTorch also obeys, or 0 for the engine's default."""
    value = os.environ.get("OMP_NUM_THREADS", "")
    return int(value) if value.isdecimal() else 0

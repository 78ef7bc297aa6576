"""Inference with an ONNX file that `reid export` wrote."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx

from reid.data.images import decode_blocks
from reid.data.pixels import ImageInput
from reid.retrieval.engines.sessions import create_onnxruntime_session, create_openvino_session, split_batches
from reid.retrieval.input_formats import INPUT_FORMATS
from reid.utils.errors import ReidError, format_exception, format_value

REQUIRED_METADATA_KEYS = {"model", "height", "width", "resize"}


def read_exported_model(path: Path) -> onnx.ModelProto | None:
    """Return the ONNX model in `path`, or None if `reid export` did not write that file."""
    content = path.read_bytes()
    try:
        model = onnx.load_from_string(content)
    except Exception:  # protobuf's errors depend on its implementation
        return None
    return model if {entry.key for entry in model.metadata_props} >= REQUIRED_METADATA_KEYS else None


class OnnxEngine:
    """Runs the exported `model` on the CPU, in the engine `name`: onnxruntime, openvino or auto."""

    def __init__(self, model: onnx.ModelProto, name: str = "auto", precision: str = "float32") -> None:
        if precision not in ("auto", "bf16", "float32"):
            raise ReidError(f"The precision must be auto, bf16 or float32, not {precision!r}.")
        metadata = {entry.key: entry.value for entry in model.metadata_props}
        if (consumer := metadata.get("consumer")) not in INPUT_FORMATS:
            raise ReidError(f"The ONNX file is for the unknown consumer {format_value(consumer)}. Upgrade reid.")
        self.name = _choose_engine(model, precision) if name == "auto" else name
        if self.name == "onnxruntime" and precision == "bf16":
            raise ReidError("The engine onnxruntime has no bf16. Use the engine openvino, or the precision float32.")
        self.fingerprint, self._input_format = metadata["model"], INPUT_FORMATS[consumer]
        try:
            self._size = int(metadata["height"]), int(metadata["width"])
            self.feature_dim = model.graph.output[0].type.tensor_type.shape.dim[1].dim_value
            if self.name == "openvino":
                self._session = create_openvino_session(model, prefers_bf16=precision != "float32")
            else:
                self._session = create_onnxruntime_session(model)
        except ReidError:
            raise
        except Exception as error:  # the engines have no common exception type
            raise ReidError(f"{self.name} cannot load the ONNX file: {format_exception(error)}.") from None

    @classmethod
    def load(cls, path: Path, device: str, name: str, precision: str) -> "OnnxEngine":
        """Return the engine for the file `path`, after validating the file and `device`."""
        if str(device) not in ("auto", "cpu"):
            raise ReidError(f"An ONNX file runs only on the CPU. For device {device}, give the model.safetensors.")
        if (model := read_exported_model(path)) is None:
            raise ReidError(f"{path} is an ONNX file that `reid export` did not write, or is damaged.")
        return cls(model, name, precision)

    def embed_images(self, images: Sequence[ImageInput], *, normalize: bool = True) -> np.ndarray:
        """Return the features (N, D) of `images`. The graph normalises them, with the rounding of its precision."""
        blocks = decode_blocks(images, self._size, "Embedding")
        batches = (self._input_format.encode_pixels(pixels) for block in blocks for pixels in split_batches(block))
        features = np.concatenate([self._session(batch) for batch in batches])
        if not np.isfinite(features).all():
            raise ReidError("The ONNX file gives NaN or infinite features. Export the model again.")
        return features / np.linalg.norm(features, axis=1, keepdims=True).clip(min=1e-12) if normalize else features


def _choose_engine(model: onnx.ModelProto, precision: str) -> str:
    """Return the best installed engine. OpenVINO is faster in int8 and bf16, and ONNX Runtime starts sooner."""
    if precision == "bf16" or not find_spec("onnxruntime"):
        return "openvino"
    is_quantized = any(node.op_type == "QuantizeLinear" for node in model.graph.node)
    return "openvino" if (is_quantized or precision == "auto") and find_spec("openvino") else "onnxruntime"

"""The choice of the engine for a model."""

from pathlib import Path
from typing import TYPE_CHECKING

from reid.retrieval.engines.libraries import check_installed
from reid.utils import file_types
from reid.utils.errors import ReidError, format_value
from reid.utils.files import StrPath

if TYPE_CHECKING:
    from reid.retrieval.engines.onnx_engine import OnnxEngine
    from reid.retrieval.engines.torch_engine import TorchEngine

ONNX_ENGINE_NAMES = ("onnxruntime", "openvino")


def is_onnx_file(path: StrPath) -> bool:
    return Path(path).is_file() and file_types.identify_file_type(Path(path)) == file_types.ONNX


def load_engine(path: StrPath, device: str, precision: str, name: str) -> "OnnxEngine | TorchEngine":
    """Return the engine `name` for the model `path`. Only that engine's libraries are imported."""
    if name not in ("auto", *ONNX_ENGINE_NAMES):
        raise ReidError(f"The engine must be auto, onnxruntime or openvino; got {format_value(name)}.")
    if is_onnx_file(path):
        check_installed(["onnx"], "An ONNX model", "onnx")
        from reid.retrieval.engines.onnx_engine import OnnxEngine

        return OnnxEngine.load(Path(path), device, name, precision)
    if name != "auto":
        raise ReidError(f"The engine {name} needs an ONNX file, and {path} is none. Write one with `reid export`.")
    from reid.retrieval.engines.torch_engine import TorchEngine

    return TorchEngine(path, device, precision)

"""The options and the process tuning of the commands that embed images."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from reid.cli.process import tune_process
from reid.retrieval.engines.selection import is_onnx_file

Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda, cuda:1 or mps.")]
Precision = Annotated[Literal["float32", "bf16", "auto"], Option(help="bf16 is faster where native.")]
Engine = Annotated[Literal["auto", "onnxruntime", "openvino"], Option(help="The library that runs an ONNX model.")]


def tune_process_for_model(model: Path | None) -> None:
    """Tune the process if PyTorch will run `model`. Tuning imports torch, which an ONNX model does not need."""
    if model is not None and not is_onnx_file(model):
        tune_process()

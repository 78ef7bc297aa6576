"""Selection of the device and the precision."""

import os
import shutil
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil
import torch
from torch import Tensor

from reid.utils.errors import ReidError
from reid.utils.logger import logger
from reid.utils.process_group import get_world_size

MIN_STEPS_TO_COMPILE = 5000


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    bf16: bool = False

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else self.device.type
        return f"{name} ({'bf16' if self.bf16 else 'float32'})"

    def should_compile(self, step_count: int) -> bool:
        """Compiling pays only for a long stage on a CUDA device, and needs Triton's build tools."""
        if self.device.type != "cuda" or step_count < MIN_STEPS_TO_COMPILE:
            return False
        return _has_triton_build_tools() and torch.cuda.get_device_capability(self.device) >= (7, 5)

    @property
    def memory_bytes(self) -> int:
        """The total memory of the device."""
        if self.device.type == "cuda":
            return torch.cuda.mem_get_info(self.device)[1]
        return psutil.virtual_memory().total


def _has_triton_build_tools() -> bool:
    """Triton builds a C extension at run time, for which it needs a compiler and Python's headers."""
    has_compiler = any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang")))
    return bool(find_spec("triton")) and has_compiler and Path(sysconfig.get_path("include"), "Python.h").is_file()


def choose_runtime(device_name: str = "auto", precision: str = "auto") -> Runtime:
    """Resolve `auto`: a CUDA device if one works (this rank's, under torchrun), and bf16 where it is native."""
    if precision not in ("auto", "bf16", "float32"):
        raise ReidError(f"The precision must be auto, bf16 or float32, not {precision!r}.")
    device = _choose_device(str(device_name))
    if device.type == "cuda":
        has_native_bf16 = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        has_native_bf16 = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return Runtime(device, has_native_bf16 if precision == "auto" else precision == "bf16")


def _choose_device(name: str) -> torch.device:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    device_type, _, index_text = ("cuda" if name == "auto" else name).partition(":")
    if index_text and get_world_size() > 1 and os.environ.get("LOCAL_WORLD_SIZE") != "1":
        raise ReidError(
            f"With device {name}, every rank on this machine would use the same device. Set device to {device_type}, "
            "and select GPUs with CUDA_VISIBLE_DEVICES."
        )
    index_text = index_text or os.environ.get("LOCAL_RANK", "0")
    backend = getattr(torch, device_type, None)
    is_present = hasattr(backend, "device_count") and backend.is_available()  # type: ignore[union-attr]
    if not (is_present and index_text.isdecimal() and int(index_text) < backend.device_count()):  # type: ignore[union-attr]
        raise ReidError(f"This machine has no device '{device_type}:{index_text}'. Set device to auto or cpu.")
    try:
        device = torch.device(device_type, int(index_text))
        _run_test_kernel(device)
    except RuntimeError as error:
        cause = f"torch {torch.__version__} cannot run on {device_type}:{index_text} ({str(error).splitlines()[0]})"
        if name != "auto" or get_world_size() > 1:
            raise ReidError(f"{cause}. Install a build that supports it, or set device to cpu.") from None
        logger.warning(f"Using the CPU: {cause}.")
        return torch.device("cpu")
    return device


def _run_test_kernel(device: torch.device) -> None:
    """Fail now on a GPU for which this build of torch has no kernels."""
    torch.ones(1, device=device).add_(1).item()


@contextmanager
def disable_tf32(device: torch.device) -> Iterator[None]:
    """Make CUDA compute float32 in full precision. By default, cuDNN rounds to TF32 from Ampere on."""
    backends = [torch.backends.cudnn.conv, torch.backends.cuda.matmul] if device.type == "cuda" else []  # type: ignore[attr-defined]
    previous_precisions = [backend.fp32_precision for backend in backends]
    for backend in backends:
        backend.fp32_precision = "ieee"
    try:
        yield
    finally:
        for backend, precision in zip(backends, previous_precisions, strict=True):
            backend.fp32_precision = precision


@contextmanager
def use_device(device: torch.device) -> Iterator[None]:
    """Within the block, make a CUDA `device` the current one, as NCCL and compiled kernels require."""
    with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
        yield


@contextmanager
def use_deterministic_algorithms() -> Iterator[None]:
    """Within the block, allow only deterministic kernels and turn off cuDNN autotuning."""
    was_enabled = torch.are_deterministic_algorithms_enabled()
    was_warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    was_autotuning = torch.backends.cudnn.benchmark
    torch.use_deterministic_algorithms(True)
    torch.backends.cudnn.benchmark = False
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(was_enabled, warn_only=was_warn_only)
        torch.backends.cudnn.benchmark = was_autotuning


def to_device(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Copy host values to `device`; on CUDA, without waiting for the work queued there."""
    tensor = torch.as_tensor(values)
    if device.type == "cuda" and tensor.device.type == "cpu":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)

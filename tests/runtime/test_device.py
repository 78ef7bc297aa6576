import shutil
import sysconfig
from unittest.mock import Mock

import pytest
import torch

from reid import ReidError
from reid.runtime import device
from reid.runtime.device import Runtime, choose_runtime, disable_tf32
from reid.runtime.torchrun import join_torchrun_job


@pytest.fixture
def kernel_mock(monkeypatch):
    """Make torch report two CUDA devices, and return the mock of the kernel that checks a device."""
    for name, value in (("is_available", True), ("device_count", 2), ("get_device_capability", (8, 0))):
        monkeypatch.setattr(torch.cuda, name, Mock(return_value=value))
    monkeypatch.setattr(device, "_run_test_kernel", kernel := Mock())
    return kernel


def test_choose_runtime_skips_unsupported_gpu_for_auto_and_raises_for_cuda(kernel_mock, capsys):
    kernel_mock.side_effect = RuntimeError("CUDA error: no kernel image is available")
    assert choose_runtime().device.type == "cpu" and "no kernel image" in capsys.readouterr().err
    with pytest.raises(ReidError, match="no kernel image"):
        choose_runtime("cuda")


def test_choose_runtime_selects_local_rank_and_rejects_fixed_index_under_torchrun(kernel_mock, monkeypatch):
    for name, value in {"RANK": 1, "LOCAL_RANK": 1, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}.items():
        monkeypatch.setenv(name, str(value))
    assert choose_runtime("cuda:0").device.index == 0  # outside a job of reid, the index is accepted
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    with join_torchrun_job():
        assert choose_runtime("cuda").device.index == 1
        with pytest.raises(ReidError, match="same device"):
            choose_runtime("cuda:1")


def test_choose_runtime_accepts_mps_when_available(kernel_mock, monkeypatch):
    monkeypatch.setattr(torch.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "device_count", lambda: 1)
    assert choose_runtime("mps") == Runtime(torch.device("mps", 0), bf16=False)


def test_should_compile_requires_python_headers(kernel_mock, tmp_path, monkeypatch):
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path))
    monkeypatch.setattr(shutil, "which", lambda name: name)
    monkeypatch.setattr(device, "find_spec", lambda name: name)
    runtime = Runtime(torch.device("cuda", 0))
    assert not runtime.should_compile(10_000)
    (tmp_path / "Python.h").touch()
    assert runtime.should_compile(10_000)


def test_disable_tf32_restores_precision_on_exit():
    with disable_tf32(torch.device("cuda")):
        assert torch.backends.cudnn.conv.fp32_precision == "ieee"
    assert torch.backends.cudnn.conv.fp32_precision == "tf32" and torch.backends.cudnn.allow_tf32

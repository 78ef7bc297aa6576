import ctypes
import logging
import os
import platform
from unittest.mock import Mock

import pytest
import torch

from reid import pipeline
from reid.cli import process
from reid.utils.logger import logger


@pytest.fixture
def mallopt(monkeypatch, tmp_path):
    """Simulate an untuned process on glibc with huge pages, and return the mock of `mallopt`."""
    libc, load_library = Mock(), ctypes.CDLL
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.40"))
    monkeypatch.setattr(
        ctypes, "CDLL", lambda name, *args, **kwargs: libc if name is None else load_library(name, *args, **kwargs)
    )
    monkeypatch.setattr(process, "TRANSPARENT_HUGE_PAGES", tmp_path)
    monkeypatch.setenv("THP_MEM_ALLOC_ENABLE", "")  # so that the variable is restored even if it was unset
    monkeypatch.delenv("THP_MEM_ALLOC_ENABLE")
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    return libc.mallopt


def test_main_tunes_process(mallopt, run_cli, source, recipe, tmp_path):
    assert (
        run_cli("train", "--source", source, "--out", tmp_path, "--config", recipe, "report.pictures", "false")[0] == 0
    )
    assert mallopt.call_count == 2 and os.environ["THP_MEM_ALLOC_ENABLE"] == "1" and torch.backends.cudnn.benchmark


def test_train_logs_without_printing_or_tuning_process(mallopt, source, recipe, tmp_path, monkeypatch, caplog, capsys):
    monkeypatch.setattr(logger, "handlers", [])
    with caplog.at_level(logging.INFO, "reid"):
        pipeline.train(source, tmp_path, config=recipe, overrides={"report.pictures": False})
    records = [
        (name, level) for name, level, text in caplog.record_tuples if text.startswith("Running on cpu (float32)")
    ]
    assert records == [("reid", logging.INFO)]
    assert capsys.readouterr() == ("", "") and not logger.handlers
    assert not mallopt.called and "THP_MEM_ALLOC_ENABLE" not in os.environ and not torch.backends.cudnn.benchmark

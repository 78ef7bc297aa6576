"""Ownership of torch's default process group."""

import subprocess
import sys
from contextlib import nullcontext
from importlib import import_module
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
from process_helpers import TIMEOUT_SECONDS, find_free_port, run_two_ranks

from reid.runtime import torchrun
from reid.runtime.torchrun import join_torchrun_job
from reid.utils.process_group import get_rank, get_world_size

# Each script takes the arguments SOURCE RECIPE OUTPUT_DIRECTORY. A failed assertion gives a non-zero exit code.
SCRIPT_HEADER = """
import os, pathlib, sys, torch, reid
from torch import distributed
from reid import pipeline
from reid.training import loop
from reid.training.step import train_step
from reid.utils.process_group import get_world_size

source, recipe, directory = map(pathlib.Path, sys.argv[1:])
rank, world_sizes = int(os.environ["RANK"]), set()

def record_world_size_and_train(*arguments):
    world_sizes.add((get_world_size(), distributed.get_world_size()))
    return train_step(*arguments)

def train_model(name):
    return pipeline.train(source, directory / name, config=recipe, overrides={"report.pictures": False})

loop.train_step = record_world_size_and_train
"""
CONSECUTIVE_CALLS_SCRIPT = """
for name in ("first", "second"):
    train_model(name)
    assert not distributed.is_initialized() and get_world_size() == 1
assert world_sizes == {(2, 2)}
"""
CALLER_GROUP_SCRIPT = """
distributed.init_process_group("gloo")
group = distributed.group.WORLD
train_model("run")
assert world_sizes == {(2, 2)} and distributed.group.WORLD is group and get_world_size() == 1
if rank == 1:  # these calls would block if they waited for rank 0
    reid.Policy().save(directory / "policy.json")
    pipeline.evaluate(directory / "run/model.safetensors", source)
total = torch.ones(1)
distributed.all_reduce(total)
assert total.item() == 2
del group
distributed.destroy_process_group()
"""
FAILING_RANK_SCRIPT = """
def fail_step(*arguments):
    raise ZeroDivisionError

if rank == 1:
    loop.train_step = fail_step
try:
    train_model("run")
except ZeroDivisionError if rank == 1 else RuntimeError:
    print("group exists:", distributed.is_initialized(), "world size:", get_world_size())
"""


@pytest.fixture
def distributed_mock(monkeypatch):
    """Set the variables of rank 1 of 2, and return a mock that records the calls that manage the default group."""
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    import_module("torch.distributed.nn")  # before the patch, so that its default arguments do not capture the mock
    mock = Mock()
    monkeypatch.setattr(torchrun, "_connect_to_store", torch.distributed.HashStore)
    monkeypatch.setattr(torch.distributed, "init_process_group", mock.init)
    monkeypatch.setattr(torch.distributed, "group", SimpleNamespace(WORLD=mock))
    monkeypatch.setattr(torch.distributed, "destroy_process_group", mock.destroy)
    return mock


@pytest.mark.parametrize(
    ("has_caller_group", "has_failed", "expected_calls"),
    [
        (False, False, ["init", "destroy"]),
        (False, True, ["init", "abort", "destroy"]),
        (True, False, []),
        (True, True, []),
    ],
)
def test_join_torchrun_job_aborts_and_destroys_only_group_that_it_created(
    distributed_mock, has_caller_group, has_failed, expected_calls, monkeypatch
):
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: has_caller_group)
    # The command line and `open_job` both join, so the blocks nest.
    with pytest.raises(KeyError) if has_failed else nullcontext(), join_torchrun_job(), join_torchrun_job():
        assert (get_rank(), get_world_size()) == (1, 2)
        if has_failed:
            raise KeyError
    assert [name for name, _, _ in distributed_mock.mock_calls] == expected_calls
    assert (get_rank(), get_world_size()) == (0, 1)


@pytest.mark.slow
def test_train_creates_and_destroys_group_in_each_of_two_consecutive_calls(source, recipe, tmp_path):
    exit_codes, _ = run_two_ranks([source, recipe, tmp_path], SCRIPT_HEADER + CONSECUTIVE_CALLS_SCRIPT)
    assert exit_codes == [0, 0]
    assert (tmp_path / "first/model.safetensors").read_bytes() == (tmp_path / "second/model.safetensors").read_bytes()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="torchrun is supported on Linux")
def test_train_succeeds_in_two_consecutive_calls_with_store_of_torchrun_agent(source, recipe, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT_HEADER + CONSECUTIVE_CALLS_SCRIPT)
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={find_free_port()}"]
    command = [sys.executable, "-m", "torch.distributed.run", *options, script, source, recipe, tmp_path]
    subprocess.run(command, check=True, timeout=2 * TIMEOUT_SECONDS)
    assert (tmp_path / "first/model.safetensors").read_bytes() == (tmp_path / "second/model.safetensors").read_bytes()


@pytest.mark.slow
def test_train_leaves_caller_group_usable_and_one_rank_can_evaluate(source, recipe, tmp_path):
    exit_codes, _ = run_two_ranks([source, recipe, tmp_path], SCRIPT_HEADER + CALLER_GROUP_SCRIPT)
    assert exit_codes == [0, 0] and (tmp_path / "policy.json").exists()


@pytest.mark.slow
def test_train_raises_on_both_ranks_and_destroys_group_when_one_rank_fails(source, recipe, tmp_path):
    exit_codes, outputs = run_two_ranks([source, recipe, tmp_path], SCRIPT_HEADER + FAILING_RANK_SCRIPT)
    assert exit_codes == [0, 0] and all("group exists: False world size: 1" in output for output in outputs)
    assert not (tmp_path / "run/model.safetensors").exists()

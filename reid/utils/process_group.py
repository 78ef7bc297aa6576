"""This process's rank within the running command.

Outside a command that `join_torchrun_job` has started, every process is rank 0 of a group of one.
A caller's own distributed job can therefore use the library on any single rank.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class ProcessGroup:
    rank: int = 0
    world_size: int = 1
    barrier: Callable[[], object] = lambda: None


_active_group = ProcessGroup()


@contextmanager
def use_process_group(group: ProcessGroup) -> Iterator[None]:
    global _active_group
    previous_group, _active_group = _active_group, group
    try:
        yield
    finally:
        _active_group = previous_group


def get_rank() -> int:
    return _active_group.rank


def get_world_size() -> int:
    return _active_group.world_size


def is_main_process() -> bool:
    return _active_group.rank == 0


def wait_for_all_ranks() -> None:
    _active_group.barrier()

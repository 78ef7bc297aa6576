"""Joining the job that torchrun's environment variables describe. Torch is imported only under torchrun."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from reid.utils.process_group import ProcessGroup, get_world_size, use_process_group

if TYPE_CHECKING:
    from torch.distributed import Store

_group_counter = itertools.count()


@contextmanager
def join_torchrun_job() -> Iterator[None]:
    """Within the block, act as one rank of the torchrun job, if there is one.

    A default process group that the caller has initialised is used and left as it is. Otherwise one exists only for
    the duration of the block.
    """
    world_size = int(os.environ.get("WORLD_SIZE", "1")) if "RANK" in os.environ else 1
    has_joined = get_world_size() > 1
    if world_size == 1 or has_joined:
        yield
        return
    from reid.runtime.distributed import broadcast_object

    group = ProcessGroup(int(os.environ["RANK"]), world_size, barrier=lambda: broadcast_object(None))
    with _open_default_group(group.rank, world_size), use_process_group(group):
        yield


@contextmanager
def _open_default_group(rank: int, world_size: int) -> Iterator[None]:
    import torch
    from torch import distributed

    if distributed.is_initialized():
        yield
        return
    # If it were first imported later, as optimizers do, this module would keep the group alive in default arguments.
    import_module("torch.distributed.nn")
    backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() and distributed.is_nccl_available() else "gloo"
    # The store outlives a group, so a later group needs its own prefix to avoid reading stale addresses.
    store = distributed.PrefixStore(f"reid-{next(_group_counter)}", _connect_to_store())
    distributed.init_process_group(backend, store=store, rank=rank, world_size=world_size)
    try:
        yield
    except BaseException:
        if world := distributed.group.WORLD:
            world.abort()  # an orderly NCCL shutdown would wait for ranks that are blocked in a collective
        raise
    finally:
        # This also stops the gloo threads. One that frees a tensor during interpreter shutdown aborts the process.
        distributed.destroy_process_group()


@cache
def _connect_to_store() -> "Store":
    from torch import distributed

    store, _, _ = next(distributed.rendezvous("env://"))
    return store

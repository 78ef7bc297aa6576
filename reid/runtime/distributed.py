"""Collective operations under `torchrun`. In a single process every function here does nothing.

All ranks run the same code on the same data and draw the same random numbers. They divide only the network's passes.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from reid.utils.process_group import get_rank, get_world_size, is_main_process


def broadcast_object[Value](value: Value) -> Value:
    """Return rank 0's `value`, once every rank has made this call."""
    if get_world_size() == 1:
        return value
    values: list[Any] = [value] * get_world_size()
    torch.distributed.all_gather_object(values, value if is_main_process() else None)
    return values[0]


def is_true_on_any_rank(flag: bool) -> bool:
    """Return whether any rank's `flag` is set. The flags are exchanged between hosts, so no GPU is waited for."""
    flags = [flag] * get_world_size()
    if len(flags) > 1:
        torch.distributed.all_gather_object(flags, flag)
    return any(flags)


def get_shard_slice(item_count: int, rank: int | None = None) -> slice:
    """Return the part of `item_count` items that belongs to `rank`, by default this process."""
    rank = get_rank() if rank is None else rank
    return slice(rank * item_count // get_world_size(), (rank + 1) * item_count // get_world_size())


def gather_rows(local_rows: Tensor, row_counts: list[int]) -> Tensor:
    """Concatenate the rows of all ranks, given each rank's row count.

    Every rank then computes the whole loss, so the gradient of its own rows is multiplied to undo DDP's averaging.
    """
    if get_world_size() == 1:
        return local_rows
    start = sum(row_counts[: get_rank()])
    all_rows = local_rows.new_zeros(sum(row_counts), *local_rows.shape[1:])
    all_rows[start : start + len(local_rows)] = local_rows.detach()
    torch.distributed.all_reduce(all_rows)
    if local_rows.requires_grad:
        all_rows[start : start + len(local_rows)] += get_world_size() * (local_rows - local_rows.detach())
    return all_rows


def gather_shards(local_rows: Tensor, item_count: int) -> Tensor:
    """Concatenate the shards that `get_shard_slice(item_count)` assigned."""
    shards = (get_shard_slice(item_count, rank) for rank in range(get_world_size()))
    return gather_rows(local_rows, [shard.stop - shard.start for shard in shards])


def average_tensors(tensors: Iterable[Tensor]) -> None:
    """Replace each of `tensors` by its mean over the ranks."""
    for tensor in tensors if get_world_size() > 1 else ():
        torch.distributed.all_reduce(tensor)
        tensor /= get_world_size()


def broadcast_tensors(tensors: Iterable[Tensor]) -> None:
    """Overwrite each of `tensors` with its value on rank 0."""
    for tensor in tensors if get_world_size() > 1 else ():
        torch.distributed.broadcast(tensor, 0)

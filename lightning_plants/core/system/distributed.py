"""Sums and lists over the processes of a job. With one process, each returns what it was given."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, distributed as dist


class Rank(NamedTuple):
    """A process's place in its job."""

    number: int = 0
    of: int = 1


ALONE = Rank()


def current_rank() -> Rank:
    """This process's rank, or `ALONE` outside a distributed job."""
    joined = dist.is_available() and dist.is_initialized()
    return Rank(dist.get_rank(), dist.get_world_size()) if joined else ALONE


def disband() -> None:
    """End the job's exchanges. Every rank must call it, as NCCL's ranks wait for each other."""
    if current_rank().of > 1:
        dist.barrier()
        dist.destroy_process_group()


def summed(values: Tensor) -> Tensor:
    """The sum of a tensor over the ranks, with no read on the host. Every rank must call it."""
    if current_rank().of > 1:
        values = values.clone()
        dist.all_reduce(values)
    return values


def gathered[T](value: T) -> list[T]:
    """Each rank's value, in their order. Every rank must call it."""
    if current_rank().of == 1:
        return [value]
    values: list[Any] = [None] * current_rank().of
    dist.all_gather_object(values, value)
    return values


def largest(values: list[int], device: torch.device) -> list[int]:
    """Each value's maximum over the ranks. Every rank must call it."""
    if current_rank().of == 1:
        return values
    dist.all_reduce(
        joined := torch.tensor(values, dtype=torch.int32, device=device), dist.ReduceOp.MAX
    )
    return joined.tolist()

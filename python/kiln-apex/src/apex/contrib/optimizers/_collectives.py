"""The collectives on shards, for any backend. A group of one rank communicates nothing."""

from collections.abc import Iterable
from typing import Any

import torch.distributed as dist
from torch import Tensor

from apex.contrib.optimizers._flat import copy_all, flat_view

# Newer versions of PyTorch warn about the older names.
_reduce_scatter = getattr(dist, "reduce_scatter_single", None) or dist.reduce_scatter_tensor
_all_gather = getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor


def _reduction(tensor: Tensor, group: dist.ProcessGroup, average: bool) -> Any:
    """Returns the operator that sums or averages. Only NCCL is sure to average, so others get a quotient."""
    if average and dist.get_backend(group) == "nccl":
        return dist.ReduceOp.AVG
    if average:
        tensor.div_(group.size())
    return dist.ReduceOp.SUM


def all_reduce(tensor: Tensor, group: dist.ProcessGroup | None, average: bool = False) -> None:
    if group is not None and group.size() > 1:
        dist.all_reduce(tensor, _reduction(tensor, group, average), group)


def start_reduce_scatter(
    shard: Tensor, whole: Tensor, group: dist.ProcessGroup | None, average: bool = False
) -> dist.Work | None:
    if group is None or group.size() == 1:
        copy_all([whole], [shard])
        return None
    return _reduce_scatter(shard, whole, _reduction(whole, group, average), group, async_op=True)


def start_all_gather(whole: Tensor, shard: Tensor, group: dist.ProcessGroup | None) -> dist.Work | None:
    if group is None or group.size() == 1:
        copy_all([shard], [whole])
        return None
    return _all_gather(whole, shard, group, async_op=True)


def wait(*works: dist.Work | None) -> None:
    for work in works:
        if work is not None:
            work.wait()


def broadcast(params: Iterable[Tensor], group: dist.ProcessGroup) -> None:
    """Gives all ranks the first rank's values. Going through `data` keeps a pending backward pass valid."""
    if group.size() > 1:
        root = dist.get_global_rank(group, 0)
        wait(*(dist.broadcast(flat_view(it.data), root, group, async_op=True) for it in params))


def own_group(members: list[range]) -> dist.ProcessGroup | None:
    """Makes a process group of each range of ranks, and returns this rank's, or None if it is alone there."""
    if len(members[0]) == 1:
        return None
    if len(members) == 1:
        return dist.group.WORLD
    group, _ = dist.new_subgroups_by_enumeration([list(it) for it in members])
    assert isinstance(group, dist.ProcessGroup)
    return group

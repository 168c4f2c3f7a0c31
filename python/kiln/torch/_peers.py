"""Peer memory and halo exchange for ranks that meet through `torch.distributed`."""

import math
import time
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

import kiln._peers
from kiln._errors import ArgumentError, Error
from kiln._peers import DEFAULT_TIMEOUT, Neighbours, make_nccl_id
from kiln.torch._operators import KERNELS
from kiln.torch._tensors import as_bits, channels_last_view, mark_written, refuse_gradient

Group = Any


def gathered(value: bytes, group: Group = None, timeout: float = DEFAULT_TIMEOUT) -> list[bytes]:
    """Returns the value of each rank. They meet in the group's store, since a collective has no timeout."""
    store = dist.distributed_c10d._get_process_group_store(
        group or dist.distributed_c10d._get_default_group()
    )
    rank, ranks = dist.get_rank(group), dist.get_world_size(group)
    counter = f"kiln/meetings/{rank}"
    meeting = store.add(counter, 1)
    keys = [f"kiln/{meeting}/{it}" for it in range(ranks)]
    store.set(keys[rank], value.hex())
    deadline = time.monotonic() + timeout
    while not store.check(keys):
        if time.monotonic() > deadline:
            store.delete_key(keys[rank])
            store.add(counter, -1)
            error = Error(f"not all {ranks} ranks have arrived within {timeout} s")
            error.code = "peer_failed"
            raise error
        time.sleep(0.005)
    return [bytes.fromhex(store.get(it).decode()) for it in keys]


def bytes_at(address: int, size: int, owner: object) -> Tensor:
    """Returns a view of device memory that keeps its `owner` alive."""
    interface = {"shape": (size,), "typestr": "|u1", "data": (address if size else 0, False), "version": 2}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface, owner=owner))


class PeerPool(kiln._peers.PeerPool):
    """A `kiln.PeerPool` on the current GPU, connected with those of a process group. All ranks make it."""

    def __init__(
        self,
        permanent_bytes: int,
        resettable_bytes: int = 0,
        *,
        group: Group = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        super().__init__(permanent_bytes, resettable_bytes)
        self.connect(gathered(self.handle, group, timeout))

    def tensors(self, shape: Sequence[int], dtype: torch.dtype, *, resettable: bool = False) -> list[Tensor]:
        """Allocates a tensor, and returns the view of each rank's."""
        size = math.prod(shape) * dtype.itemsize
        offset = self.allocate(size, resettable=resettable)
        return [
            bytes_at(self.address(it, offset), size, self).view(dtype).view(tuple(shape))
            for it in range(self.ranks)
        ]


def connect_neighbours(
    group: Group = None, *, most_halo_bytes: int | None = None, timeout: float = DEFAULT_TIMEOUT
) -> Neighbours:
    """Returns this rank's neighbours in a process group, on the current GPU. All its ranks call it.

    Args:
        most_halo_bytes: Sends halos of up to this size through peer memory, which is the fastest way between
            the GPUs of one machine. Without it, they go through a communicator of NCCL that kiln makes.
        timeout: As for `kiln.Neighbours`. It also limits the wait for the other ranks here.
    """
    if most_halo_bytes is not None:
        pool = PeerPool(Neighbours.pool_bytes(most_halo_bytes), group=group, timeout=timeout)
        return Neighbours(pool=pool, most_halo_bytes=most_halo_bytes, timeout=timeout)
    rank = dist.get_rank(group)
    ids = gathered(make_nccl_id() if rank == 0 else b"", group, timeout)
    return Neighbours(nccl_id=ids[0], rank=rank, ranks=len(ids), timeout=timeout)


def halo_exchange_(x: Tensor, neighbours: Neighbours, *, dim: int = 2, halo: int = 1) -> Tensor:
    """Fills the first and last `halo` slices of x along `dim` with the nearest own slices of the neighbours.

    A rank with no neighbour on a side gets zeros there. It works in place, and has no gradient.
    """
    refuse_gradient("halo_exchange_", "x", x)
    if not -x.dim() <= dim < x.dim():
        raise ArgumentError(f"halo_exchange_: dim is {dim}, but x has {x.dim()} axes")
    if x.shape[dim] < 3 * halo:
        raise ArgumentError(
            f"halo_exchange_: x has {x.shape[dim]} slices along dim {dim}, but needs {3 * halo}"
        )
    bits, axis = as_bits(x), dim % x.dim()
    if x.dim() == 4:
        bits, axis = channels_last_view(bits), (0, 3, 1, 2)[axis]
    KERNELS.halo_exchange(x=bits, axis=axis, halo=halo, neighbours=neighbours.address)
    mark_written([x])
    return x

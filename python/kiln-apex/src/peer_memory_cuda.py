"""Memory that the ranks of one machine share, by its raw addresses, and the halo exchange through it."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

import kiln
from _kiln_apex.halos import HaloPool, exchange, view_at


class _Blob(NamedTuple):
    pool: HaloPool
    offset: int
    size: int

    def rank_with(self, tensor: Tensor) -> int | None:
        starts = (self.pool.address(rank, self.offset) for rank in range(self.pool.ranks))
        return next(
            (rank for rank, it in enumerate(starts) if it <= tensor.data_ptr() < it + self.size), None
        )


_BLOBS: dict[int, _Blob] = {}


def allocate_raw(size: int) -> int:
    pool = HaloPool(0, size)
    offset = pool.allocate(size, resettable=True)
    _BLOBS[pool.address(0, offset)] = _Blob(pool, offset, size)
    return pool.address(0, offset)


def free_raw(raw: int) -> None:
    del _BLOBS[raw]


def zero(raw: int, size: int) -> None:
    view_at(raw, [size], torch.uint8, False).zero_()


def get_raw_ipc_address(raw: int) -> Tensor:
    return torch.tensor(list(_BLOBS[raw].pool.handle), dtype=torch.uint8)


def get_raw_peers(ipc_addresses: Tensor, peer_rank: int, raw: int) -> list[int]:
    pool, offset, _ = _BLOBS[raw]
    pool.open([bytes(it) for it in ipc_addresses.tolist()])
    return [pool.address(rank, offset) for rank in range(pool.ranks)]


def blob_view_half(raw: int, shape: Sequence[int], channels_last: bool) -> Tensor:
    return view_at(raw, shape, torch.float16, channels_last)


def blob_view_float(raw: int, shape: Sequence[int], channels_last: bool) -> Tensor:
    return view_at(raw, shape, torch.float32, channels_last)


def blob_view_int(raw: int, shape: Sequence[int], channels_last: bool) -> Tensor:
    return view_at(raw, shape, torch.int32, channels_last)


def push_pull_halos_1d(
    diagnostics: bool,
    explicit_nhwc: bool,
    num_sm: int,
    rank: int,
    top_zero: bool,
    top_sent: Tensor,
    top_own_buffer: Tensor,
    top_neighbours_buffer: Tensor,
    top_received: Tensor,
    bottom_zero: bool,
    bottom_sent: Tensor,
    bottom_own_buffer: Tensor,
    bottom_neighbours_buffer: Tensor,
    bottom_received: Tensor,
) -> None:
    """The buffers only say which pool and which ranks are meant."""
    for blob in _BLOBS.values():
        lower, upper = blob.rank_with(top_neighbours_buffer), blob.rank_with(bottom_neighbours_buffer)
        if lower is not None and upper is not None:
            neighbours = blob.pool.neighbours(-1 if top_zero else lower, -1 if bottom_zero else upper)
            return exchange(
                neighbours, (top_sent, bottom_sent), (top_received, bottom_received), explicit_nhwc
            )
    raise kiln.ArgumentError("push_pull_halos_1d: the buffers must lie in memory from allocate_raw")

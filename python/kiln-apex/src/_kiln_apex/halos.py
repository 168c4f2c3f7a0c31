"""What Apex's halo exchanges have in common."""

import os
from collections.abc import Sequence

import torch
from torch import Tensor

import kiln
import kiln.torch._peers
from kiln import ops
from kiln.torch._tensors import as_bits, channels_last_view


def timeout() -> float:
    """Returns the seconds to wait for another rank. The default is that of PyTorch's collectives on NCCL."""
    return float(os.environ.get("KILN_APEX_TIMEOUT", "600"))


class HaloPool(kiln.PeerPool):
    """Has room for one pair of neighbours beside the bytes that were asked for.

    Apex takes 8 times a halo's bytes from its pool for each exchange, so no halo exceeds an eighth of it.
    """

    def __init__(self, permanent_bytes: int, resettable_bytes: int) -> None:
        self._most_halo_bytes = min(resettable_bytes // 8, 2**31)
        super().__init__(
            kiln.Neighbours.pool_bytes(self._most_halo_bytes) + permanent_bytes, resettable_bytes
        )

    def open(self, handles: Sequence[bytes]) -> None:
        self.connect(handles)
        self._neighbours = kiln.Neighbours(
            pool=self, most_halo_bytes=self._most_halo_bytes, timeout=timeout()
        )

    def neighbours(self, lower: int, upper: int) -> kiln.Neighbours:
        self._neighbours.choose(lower, upper)
        return self._neighbours


def view_at(
    address: int, shape: Sequence[int], dtype: torch.dtype, channels_last: bool, owner: object = None
) -> Tensor:
    layout = torch.empty(
        shape,
        dtype=dtype,
        device="meta",
        memory_format=torch.channels_last if channels_last else torch.contiguous_format,
    )
    return (
        kiln.torch._peers.bytes_at(address, layout.nbytes, owner)
        .view(dtype)
        .as_strided(shape, layout.stride())
    )


def exchange(
    neighbours: kiln.Neighbours,
    sent: Sequence[Tensor],
    received: Sequence[Tensor],
    explicit_nhwc: bool = True,
) -> None:
    """Each pair is the lower side's and the upper side's. All ranks must give the same `explicit_nhwc`."""
    views = [as_bits(it) if explicit_nhwc else channels_last_view(as_bits(it)) for it in (*sent, *received)]
    ops.neighbour_exchange(
        views[0], views[1], from_lower=views[2], from_upper=views[3], neighbours=neighbours
    )

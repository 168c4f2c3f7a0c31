"""The class `PeerMemoryPool`."""

import math
import socket
from collections.abc import Sequence

import torch
from torch import Tensor

import kiln
from _kiln_apex.halos import HaloPool, timeout, view_at
from kiln.torch._peers import gathered


class PeerMemoryPool:
    """All ranks of the world make one. It is shared among `peer_ranks`, by default those of this machine."""

    alignment = 256

    def __init__(self, static_size: int, dynamic_size: int, peer_ranks: Sequence[int] | None = None) -> None:
        self.static_size, self.dynamic_size = (
            math.ceil(it / self.alignment) * self.alignment for it in (static_size, dynamic_size)
        )
        self._pool = HaloPool(self.static_size, self.dynamic_size)
        own_host = socket.gethostname().encode()
        hosts, handles = (gathered(it, timeout=timeout()) for it in (own_host, self._pool.handle))
        if peer_ranks is None:
            peer_ranks = [rank for rank, host in enumerate(hosts) if host == own_host]
        self.peer_ranks = peer_ranks
        self._pool.open([handles[it] for it in peer_ranks])

    def reset(self) -> None:
        self._pool.reset()

    def allocate_peer_tensors(
        self, shape: Sequence[int], dtype: torch.dtype, channels_last: bool, dynamic: bool
    ) -> list[Tensor]:
        """Returns the view of each peer's tensor. `reset` frees those that are `dynamic`."""
        offset = self._pool.allocate(math.prod(shape) * dtype.itemsize, resettable=dynamic)
        addresses = [self._pool.address(rank, offset) for rank in range(self._pool.ranks)]
        return [view_at(it, shape, dtype, channels_last, self._pool) for it in addresses]

    def neighbours(self, rank_in_group: int, group_size: int) -> kiln.Neighbours:
        return self._pool.neighbours(
            rank_in_group - 1, rank_in_group + 1 if rank_in_group + 1 < group_size else -1
        )

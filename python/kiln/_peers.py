"""Memory that the ranks on one machine share, and the neighbours with which a rank exchanges halos."""

import weakref
from collections.abc import Iterable

from kiln import _native
from kiln._errors import ArgumentError
from kiln._runtime import RUNTIME

DEFAULT_TIMEOUT = 60.0


class PeerPool:
    """Device memory, filled with zeros, that the other ranks on this machine can address.

    Each rank makes a pool of the same sizes, and allocates the same sizes from it in the same order. An
    allocation then has one offset in all pools.

    Attributes:
        handle: Tells other ranks where the pool is.
        rank: This rank's place among the handles that it has connected.
        ranks: How many of those there are.
    """

    def __init__(self, permanent_bytes: int, resettable_bytes: int = 0, *, stream: object = None) -> None:
        self._pool, self.handle = _native.make_peer_pool(
            runtime=RUNTIME, permanent_bytes=permanent_bytes, resettable_bytes=resettable_bytes, stream=stream
        )
        self.rank, self.ranks = 0, 1

    def connect(self, handles: Iterable[bytes]) -> None:
        """Opens the pools of all ranks, whose handles are in the ranks' order and include this one's."""
        ordered = list(handles)
        _native.connect_peer_pool(pool=self._pool, handles=ordered)
        self.rank, self.ranks = ordered.index(self.handle), len(ordered)

    def allocate(self, size: int, *, resettable: bool = False) -> int:
        """Returns the offset of so many new bytes, which is a multiple of 256."""
        return _native.allocate_in_peer_pool(pool=self._pool, size=size, resettable=int(resettable))

    def reset(self) -> None:
        """Frees all of the resettable region."""
        _native.reset_peer_pool(pool=self._pool)

    def address(self, rank: int, offset: int) -> int:
        """Returns where this rank's kernels reach an offset of the pool of any rank."""
        return _native.address_in_peer_pool(pool=self._pool, rank=rank, offset=offset)


def make_nccl_id() -> bytes:
    """Returns the id of a new communicator, which one rank makes and sends to the others."""
    return _native.make_nccl_id(runtime=RUNTIME)


class Neighbours:
    """Connects a rank with the one below it and the one above. It is the argument `neighbours` of `kiln.ops`.

    Give it one of `pool`, `nccl_id` and `communicator`. `kiln.torch.connect_neighbours` finds the other ranks
    through `torch.distributed`.

    Args:
        pool: A connected pool, of whose permanent region this takes `pool_bytes(most_halo_bytes)`.
        nccl_id: Makes a communicator in which this is `rank` of `ranks`, and waits for the others.
        communicator: The address of an `ncclComm_t`, which a timeout aborts.
        timeout: The seconds after which a wait for a neighbour ends. What was to arrive is then NaN, and
            `check` and all later exchanges raise.
        stream: Names the GPU.
    """

    def __init__(
        self,
        *,
        pool: PeerPool | None = None,
        most_halo_bytes: int = 0,
        nccl_id: bytes | None = None,
        rank: int = 0,
        ranks: int = 1,
        communicator: int | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        stream: object = None,
    ) -> None:
        if not timeout > 0:
            raise ArgumentError(f"the timeout is {timeout} s, but must be positive")
        self._neighbours, self.address = _native.make_neighbours(
            runtime=RUNTIME,
            pool=pool and pool._pool,
            most_halo_bytes=most_halo_bytes,
            nccl_id=nccl_id,
            rank=rank,
            ranks=ranks,
            communicator=communicator,
            timeout=timeout,
            stream=stream,
        )
        LIVE_NEIGHBOURS[self.address] = self

    @staticmethod
    def pool_bytes(most_halo_bytes: int) -> int:
        return _native.pool_bytes_of_neighbours(most_halo_bytes=most_halo_bytes)

    def choose(self, lower: int, upper: int) -> None:
        """Chooses other ranks, where -1 is none. With a pool, it must come before the first exchange."""
        _native.choose_neighbours(neighbours=self._neighbours, lower=lower, upper=upper)

    def check(self) -> None:
        """Raises if an exchange has failed. It does not wait, so call it after waiting for the stream."""
        _native.check_neighbours(neighbours=self._neighbours)

    def __index__(self) -> int:
        return self.address

    def __deepcopy__(self, memo: object) -> "Neighbours":
        """A copy of a model goes on with the same connection."""
        return self


LIVE_NEIGHBOURS: weakref.WeakValueDictionary[int, Neighbours] = weakref.WeakValueDictionary()
"""Has each by its address, which is all that an operator of PyTorch can carry."""

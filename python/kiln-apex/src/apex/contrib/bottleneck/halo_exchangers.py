"""The ways in which a rank swaps halos with the ranks to its left and right."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

import kiln
import nccl_p2p_cuda
from _kiln_apex.halos import exchange, timeout
from apex.contrib.peer_memory import PeerMemoryPool
from kiln.torch._peers import gathered

Halos = tuple[Tensor, Tensor]


class HaloExchanger:
    """A subclass defines `neighbours` or `_exchange`, or else all of `left_right_halo_exchange`."""

    explicit_nhwc = True

    def __init__(self, ranks: Sequence[int], rank_in_group: int) -> None:
        self.ranks, self.rank_in_group, self.group_size = ranks, rank_in_group, len(ranks)
        self.wrap_around_left_rank_in_group = (rank_in_group - 1) % len(ranks)
        self.wrap_around_right_rank_in_group = (rank_in_group + 1) % len(ranks)
        self.left_zero, self.right_zero = rank_in_group == 0, rank_in_group == len(ranks) - 1
        self.left_rank = -1 if self.left_zero else ranks[rank_in_group - 1]
        self.right_rank = -1 if self.right_zero else ranks[rank_in_group + 1]

    def neighbours(self) -> kiln.Neighbours | None:
        return None

    def left_right_halo_exchange(
        self,
        left_output_halo: Tensor,
        right_output_halo: Tensor,
        left_input_halo: Tensor | None = None,
        right_input_halo: Tensor | None = None,
    ) -> Halos | None:
        """Fills the two inputs, or returns new ones if they are not given."""
        sent = (left_output_halo.detach(), right_output_halo.detach())
        if left_input_halo is not None and right_input_halo is not None:
            return self._exchange(sent, (left_input_halo.detach(), right_input_halo.detach()))  # type: ignore[func-returns-value]
        received = (torch.empty_like(sent[1]), torch.empty_like(sent[0]))
        self._exchange(sent, received)
        return received

    def _exchange(self, sent: Halos, received: Halos) -> None:
        neighbours = self.neighbours()
        if neighbours is None:
            raise NotImplementedError(f"{type(self).__name__} does not say how halos travel")
        exchange(neighbours, sent, received, self.explicit_nhwc)


class HaloExchangerNoComm(HaloExchanger):
    """Gives a rank its own halos, swapped. That is only of use for timing."""

    def _exchange(self, sent: Halos, received: Halos) -> None:
        received[0].copy_(sent[1])
        received[1].copy_(sent[0])


class HaloExchangerAllGather(HaloExchanger):
    """Gathers all halos of the process group `comm`."""

    def __init__(self, ranks: Sequence[int], rank_in_group: int, comm: Any) -> None:
        super().__init__(ranks, rank_in_group)
        self.comm = comm

    def _exchange(self, sent: Halos, received: Halos) -> None:
        own = torch.stack(sent)
        every = [torch.empty_like(own) for _ in self.ranks]
        dist.all_gather(every, own, self.comm)
        nothing = torch.zeros_like(own)
        received[0].copy_([nothing, *every][self.rank_in_group][1])
        received[1].copy_([*every, nothing][self.rank_in_group + 1][0])


class HaloExchangerSendRecv(HaloExchanger):
    """Makes a communicator of NCCL, which all ranks of the world must do together."""

    def __init__(self, ranks: Sequence[int], rank_in_group: int) -> None:
        super().__init__(ranks, rank_in_group)
        ids = gathered(kiln.make_nccl_id() if dist.get_rank() == 0 else b"", timeout=timeout())
        self.handle = nccl_p2p_cuda.init_nccl_comm(torch.tensor(list(ids[0])), dist.get_rank(), len(ids))

    def neighbours(self) -> kiln.Neighbours:
        return nccl_p2p_cuda.neighbours_of(self.handle, self.left_rank, self.right_rank)


class HaloExchangerPeer(HaloExchanger):
    """Goes through the memory of `peer_pool`."""

    def __init__(
        self,
        ranks: Sequence[int],
        rank_in_group: int,
        peer_pool: PeerMemoryPool,
        explicit_nhwc: bool,
        numSM: int = 0,
    ) -> None:
        super().__init__(ranks, rank_in_group)
        self.peer_pool, self.explicit_nhwc = peer_pool, explicit_nhwc

    def neighbours(self) -> kiln.Neighbours:
        return self.peer_pool.neighbours(self.rank_in_group, self.group_size)


class HaloPadder:
    """Returns an image with its neighbours' halos around it. It works in the current stream."""

    def __init__(self, halo_ex: Any) -> None:
        self._exchange = getattr(halo_ex, "left_right_halo_exchange", halo_ex)

    def __call__(self, y: Tensor, half_halo: int, explicit_nhwc: bool, H_split: bool) -> Tensor:
        axis = (1 if explicit_nhwc else 2) + (0 if H_split else 1)
        edges = [y.detach().narrow(axis, it, half_halo) for it in (0, -half_halo)]
        padded = torch.cat([edges[0], y, edges[1]], axis)
        self._exchange(*edges, *(padded.detach().narrow(axis, it, half_halo) for it in (0, -half_halo)))
        return padded

    def wait(self) -> None:
        """Has nothing to wait for."""

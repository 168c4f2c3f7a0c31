"""Communicators of NCCL, and the halo exchange through them. A negative rank is none, and sends zeros."""

import torch
from torch import Tensor

import kiln
from _kiln_apex.halos import exchange, timeout

_FASTEST_CYCLES_PER_NANOSECOND = 3
_COMMUNICATORS: list[kiln.Neighbours] = []


def get_unique_nccl_id(n: int) -> Tensor:
    return torch.tensor([list(kiln.make_nccl_id()) for _ in range(n)], dtype=torch.uint8)


def init_nccl_comm(unique_nccl_id: Tensor, my_rank: int, num_ranks: int) -> int:
    nccl_id = bytes(unique_nccl_id.flatten().tolist())
    _COMMUNICATORS.append(kiln.Neighbours(nccl_id=nccl_id, rank=my_rank, ranks=num_ranks, timeout=timeout()))
    return len(_COMMUNICATORS) - 1


def neighbours_of(handle: int, left_rank: int, right_rank: int) -> kiln.Neighbours:
    _COMMUNICATORS[handle].choose(left_rank, right_rank)
    return _COMMUNICATORS[handle]


def left_right_halo_exchange_inplace(
    handle: int,
    left_rank: int,
    right_rank: int,
    left_output_halo: Tensor,
    right_output_halo: Tensor,
    left_input_halo: Tensor,
    right_input_halo: Tensor,
) -> None:
    neighbours = neighbours_of(handle, left_rank, right_rank)
    exchange(neighbours, (left_output_halo, right_output_halo), (left_input_halo, right_input_halo))


def left_right_halo_exchange(
    handle: int, left_rank: int, right_rank: int, left_output_halo: Tensor, right_output_halo: Tensor
) -> list[Tensor]:
    received = [torch.empty_like(right_output_halo), torch.empty_like(left_output_halo)]
    exchange(neighbours_of(handle, left_rank, right_rank), (left_output_halo, right_output_halo), received)
    return received


def add_delay(delay: int) -> None:
    """Stalls the current stream for at least so many nanoseconds."""
    torch.cuda._sleep(delay * _FASTEST_CYCLES_PER_NANOSECOND)

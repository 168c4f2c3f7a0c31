"""Batch norm of [batch, height, width, channels] in groups of ranks, with a residual and a ReLU.

Ranks exchange their statistics through `torch.distributed`. So of Apex's many arguments, those for its peers'
memory and for its grid are not used.
"""

from typing import Any

import torch
from torch import Tensor

from _kiln_apex import batch_norm


def _forward(x: Tensor, z: Tensor | None, tensors: tuple[Tensor, ...], *settings: Any) -> Tensor:
    residual = None if z is None else z.movedim(-1, 1)
    return batch_norm.forward(x.movedim(-1, 1), residual, tensors, *settings).movedim(1, -1)


def _backward(x: Tensor, dy: Tensor, tensors: tuple[Tensor, ...], relu: bool, ranks: int) -> list[Any]:
    weight, bias, _, _, mean, rstd = tensors
    dx, *sums = batch_norm.backward(
        dy.movedim(-1, 1), x.movedim(-1, 1), weight, bias, mean, rstd, relu, ranks
    )
    assert dx is not None
    return [dx.movedim(1, -1), *sums]


def _bit_values(like: Tensor) -> Tensor:
    return 1 << torch.arange(8, dtype=torch.uint8, device=like.device)


def bn_fwd_nhwc(x: Tensor, *arguments: Any) -> Tensor:
    tensors, (_, momentum, eps, relu, *_, ranks, _, _, _, _) = arguments[:6], arguments[6:]
    return _forward(x, None, tensors, momentum, eps, relu, ranks)


def bn_fwd_eval_nhwc(x: Tensor, *arguments: Any) -> Tensor:
    tensors, (_, _, momentum, eps, relu) = arguments[:4], arguments[4:]
    return _forward(x, None, tensors, momentum, eps, relu, 1)


def bn_bwd_nhwc(x: Tensor, dy: Tensor, *arguments: Any) -> list[Tensor]:
    tensors, (_, _, _, relu, *_, ranks, _, _, _, _) = arguments[:6], arguments[6:]
    return _backward(x, dy, tensors, relu, ranks)


def bn_addrelu_fwd_nhwc(x: Tensor, z: Tensor, *arguments: Any) -> Tensor:
    """The backward pass does not get z, so this keeps a bit for each element that has passed the ReLU."""
    tensors, (bitmask, _, momentum, eps, *_, ranks, _, _, _, _) = arguments[:6], arguments[6:]
    y = _forward(x, z, tensors, momentum, eps, True, ranks)
    passed = torch.nn.functional.pad((y > 0).flatten(), (0, -y.numel() % 8)).view(-1, 8)
    bitmask.data.view(torch.uint8)[: len(passed)] = (passed * _bit_values(y)).sum(1, dtype=torch.uint8)
    return y


def bn_addrelu_fwd_eval_nhwc(x: Tensor, z: Tensor, *arguments: Any) -> Tensor:
    tensors, (_, _, momentum, eps) = arguments[:4], arguments[4:]
    return _forward(x, z, tensors, momentum, eps, True, 1)


def bn_addrelu_bwd_nhwc(x: Tensor, dy: Tensor, *arguments: Any) -> list[Tensor]:
    tensors, (bitmask, *_, ranks, _, _, _, _) = arguments[:6], arguments[6:]
    bits = bitmask.view(torch.uint8)[: (dy.numel() + 7) // 8, None] & _bit_values(dy)
    dz = dy.where(bits.flatten()[: dy.numel()].view(dy.shape) != 0, 0)
    dx, dweight, dbias = _backward(x, dz, tensors, False, ranks)
    return [dx, dz, dweight, dbias]


def _one(*_: object) -> int:
    """Stands for a size, an occupancy or an address that callers only hand back."""
    return 1


bn_fwd_nhwc_occupancy = bn_bwd_nhwc_occupancy = _one
bn_addrelu_fwd_nhwc_occupancy = bn_addrelu_bwd_nhwc_occupancy = _one
get_buffer_size = get_data_ptr = get_remote_data_ptr = close_remote_data = _one

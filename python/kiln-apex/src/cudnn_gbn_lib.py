"""Batch norm in groups of ranks. It uses `torch.distributed`, and so not the `peer_buffers`."""

from collections.abc import Sequence

from torch import Tensor

from _kiln_apex import batch_norm


def forward(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    minibatch_mean: Tensor,
    minibatch_inv_var: Tensor,
    momentum: float,
    epsilon: float,
    bn_group: int,
    rank_id: int,
    peer_buffers: Sequence[int],
) -> Tensor:
    tensors = scale, bias, running_mean, running_var, minibatch_mean, minibatch_inv_var
    return batch_norm.forward(x, None, tensors, momentum, epsilon, False, bn_group)


def backward(
    x: Tensor,
    dy: Tensor,
    scale: Tensor,
    minibatch_mean: Tensor,
    minibatch_inv_var: Tensor,
    epsilon: float,
    bn_group: int,
    rank_id: int,
    peer_buffers: Sequence[int],
) -> Sequence[Tensor | None]:
    # Without a ReLU, only the shape of the bias matters.
    return batch_norm.backward(dy, x, scale, scale, minibatch_mean, minibatch_inv_var, False, bn_group)

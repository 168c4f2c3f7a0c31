"""Attention within each sequence of a packed batch, whose tensors are [tokens, 3, heads, head size].

Where Apex hands the probabilities from one pass to the other, these functions hand over a tensor of bytes
with the result, the softmax's statistics and the state of the dropout.
"""

from typing import Any

import torch
from torch import Tensor

from kiln.torch._operators import NATIVE

_STATE_BYTES = 16


def _aligned(size: int) -> int:
    return (size + 15) // 16 * 16


def _results_bytes(qkv: Tensor) -> int:
    rows = qkv.shape[0] * qkv.shape[2]
    return _aligned(2 * rows * qkv.shape[3]) + _aligned(8 * rows)


def _arguments(qkv: Tensor, saved: Tensor, dropout: float) -> dict[str, Any]:
    """Returns the arguments that both passes have. Nothing is dropped unless `saved` has a state for it."""
    q, k, v = qkv.detach().unbind(1)
    halves, rows = q.numel(), q.shape[0] * q.shape[1]
    o = saved[: 2 * halves].view(q.dtype).view(q.shape)
    statistics = saved[_aligned(2 * halves) :][: 8 * rows].view(torch.float32).view(*q.shape[:2], 2)
    state = saved[_results_bytes(qkv) :].view(torch.int64)
    dropping = {"dropout": dropout, "random_state": state} if len(state) else {}
    return {"q": q, "k": k, "v": v, "o": o, "statistics": statistics, **dropping}


def fwd(
    qkv: Tensor,
    cu_seqlens: Tensor,
    p_dropout: float,
    max_seq_len: int,
    is_training: bool,
    is_nl: bool,
    zero_tensors: bool,
    gen: torch.Generator | None,
) -> list[Tensor]:
    """Returns the result, and what `bwd` needs. Rows past the last sequence are always zeros."""
    drops = is_training and p_dropout > 0
    saved = qkv.new_empty(_results_bytes(qkv) + (_STATE_BYTES if drops else 0), dtype=torch.uint8)
    arguments = _arguments(qkv, saved, p_dropout)
    if drops:
        arguments["random_state"].random_(1 << 62, generator=gen)
    NATIVE.attention(**arguments, query_offsets=cu_seqlens)
    return [arguments["o"].clone(), saved]


fwd_nl = fwd


def bwd(
    dout: Tensor,
    qkv: Tensor,
    softmax: Tensor,
    cu_seqlens: Tensor,
    p_dropout: float,
    max_seq_len: int,
    zero_tensors: bool,
) -> list[Tensor]:
    """Returns the gradient of `qkv`, and `softmax` as it was."""
    arguments = _arguments(qkv, softmax, p_dropout)
    dqkv = qkv.new_empty(qkv.shape)
    dq, dk, dv = dqkv.unbind(1)
    d_o = dout.reshape(dq.shape)
    NATIVE.attention_backward(d_o=d_o, **arguments, dq=dq, dk=dk, dv=dv, query_offsets=cu_seqlens)
    return [dqkv, softmax]


def bwd_nl(
    dout: Tensor,
    qkv: Tensor,
    softmax: Tensor,
    cu_seqlens: Tensor,
    p_dropout: float,
    max_seq_len: int,
    zero_tensors: bool,
) -> list[Tensor]:
    """Does as `bwd`, and also returns the gradients of k and v, as [tokens, 1, 2, heads, head size]."""
    dqkv, _ = bwd(dout, qkv, softmax, cu_seqlens, p_dropout, max_seq_len, zero_tensors)
    return [dqkv, softmax, dqkv[:, None, 1:]]

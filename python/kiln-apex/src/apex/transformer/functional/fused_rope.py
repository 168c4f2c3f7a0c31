"""Rotary embedding of [positions, batch, heads, features]. The tables get no gradient.

With `transpose_output_memory`, the result has the batch first in memory.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.autograd import Function

import fused_rotary_positional_embedding as kernels
from _kiln_apex.functions import function_class
from kiln.torch._differentiable import Context, Outputs

_Pass = Callable[..., Tensor]


class _Rotation(Function):
    """A rotation is linear, so its gradient is another one, with the two passes swapped."""

    @staticmethod
    def forward(
        ctx: Context, t: Tensor, passes: tuple[_Pass, _Pass], flags: tuple[bool, ...], *tables: Tensor
    ) -> Tensor:
        ctx.shape, ctx.passes, ctx.flags = t.shape, passes, flags
        ctx.save_for_backward(*tables)
        return passes[0](t, *tables, *flags)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Outputs:
        tables = ctx.saved_tensors
        dx = _rotate(dy.reshape(ctx.shape), ctx.passes[::-1], ctx.flags, *tables)
        return dx.view(ctx.shape), None, None, *[None] * len(tables)


def _rotate(t: Tensor, *arguments: Any) -> Tensor:
    return _Rotation.apply(t, *arguments)  # type: ignore[no-any-return]


def fused_apply_rotary_pos_emb(t: Tensor, freqs: Tensor, transpose_output_memory: bool = False) -> Tensor:
    return _rotate(t, (kernels.forward, kernels.backward), (transpose_output_memory,), freqs)


def fused_apply_rotary_pos_emb_cached(
    t: Tensor, cos_: Tensor, sin_: Tensor, transpose_output_memory: bool = False
) -> Tensor:
    return _rotate(
        t, (kernels.forward_cached, kernels.backward_cached), (transpose_output_memory,), cos_, sin_
    )


def fused_apply_rotary_pos_emb_thd(t: Tensor, cu_seqlens: Tensor, freqs: Tensor) -> Tensor:
    """Takes packed sequences as [tokens, heads, features], and where each starts."""
    return _rotate(t, (kernels.forward_thd, kernels.backward_thd), (), cu_seqlens, freqs)


def fused_apply_rotary_pos_emb_2d(
    t: Tensor, img_h: int, img_w: int, cos_h: Tensor, sin_h: Tensor, cos_w: Tensor, sin_w: Tensor
) -> Tensor:
    """Takes images as [batch, pixels, heads, features]."""
    image = t.unflatten(1, (img_h, img_w))
    return _rotate(image, (kernels.forward_2d, kernels.backward_2d), (), cos_h, sin_h, cos_w, sin_w)


FusedRoPEFunc = function_class(fused_apply_rotary_pos_emb)
FusedRoPECachedFunc = function_class(fused_apply_rotary_pos_emb_cached)
FusedRoPETHDFunc = function_class(fused_apply_rotary_pos_emb_thd)
FusedRoPE2DFunc = function_class(fused_apply_rotary_pos_emb_2d)

"""Scaled and masked softmax."""

from typing import Any

import torch
from torch import Tensor, nn

from kiln._errors import ArgumentError
from kiln.torch._differentiable import Context, Kernels, Outputs, Passes, differentiable
from kiln.torch._operators import KERNELS
from kiln.torch._tensors import dense_like, random_state_for, refuse_gradient, widened


class _Softmax(Passes):
    name = "softmax"
    spellings = {"x": "input"}

    @staticmethod
    def forward(
        kernels: Kernels,
        saves: bool,
        x: Tensor,
        mask: Tensor | None,
        random_state: Tensor | None,
        scale: float,
        causal: bool,
        dropout: float,
    ) -> Outputs:
        y = dense_like(x)
        if not dropout:
            kernels.softmax(x=x, y=y, mask=mask, scale=scale, causal=causal)
            return y, None
        dropped = dense_like(x)
        dropping = {"dropped": dropped, "dropout": dropout, "random_state": random_state}
        kernels.softmax(x=x, y=y, mask=mask, scale=scale, causal=causal, **dropping)
        return dropped, y

    @staticmethod
    def save(ctx: Context, inputs: tuple[Any, ...], outputs: Outputs) -> None:
        _, _, random_state, scale, causal, dropout = inputs
        ctx.settings = {"scale": scale, "causal": causal, "dropout": dropout}
        ctx.save_for_backward(outputs[1 if dropout else 0], random_state)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Outputs:
        y, random_state = ctx.saved_tensors
        dx = dense_like(y)
        KERNELS.softmax_backward(dy=dy, y=y, dx=dx, random_state=random_state, **ctx.settings)
        return dx, *[None] * 5


_softmax = differentiable(_Softmax)


def softmax(
    input: Tensor,
    dim: int,
    dtype: torch.dtype | None = None,
    *,
    scale: float = 1.0,
    mask: Tensor | None = None,
    causal: bool = False,
    dropout: float = 0.0,
) -> Tensor:
    """Returns the softmax of `scale * input`. A hidden element gets 0, also where its whole row is hidden.

    Args:
        dim: The axis to sum over. The last one is the fastest, and the only one for `mask` and `causal`.
        dtype: The type to convert the input to. By default none, or float32 under autocast.
        mask: Is True for what is hidden, as for `masked_fill`, or else is added after the scale.
            Floats are converted to the input's type. It broadcasts against the input.
        causal: Whether query i of [..., queries, keys] sees only the keys up to `i + keys - queries`.
        dropout: The chance that an element of the result is dropped.
    """
    refuse_gradient("softmax", "mask", mask)
    x = widened(input) if dtype is None else input.to(dtype)
    if dim in (-1, x.dim() - 1):
        mask = mask.to(x.dtype) if mask is not None and mask.is_floating_point() else mask
        y: Tensor = _softmax(x, mask, random_state_for(dropout, x), scale, causal, dropout)
        return y
    if mask is not None or causal:
        raise ArgumentError(f"softmax: dim is {dim}, but must be the last axis to go with mask or causal")
    return (
        softmax(x.movedim(dim, -1), -1, x.dtype, scale=scale, dropout=dropout).movedim(-1, dim).contiguous()
    )


class Softmax(nn.Module):
    """Calls `softmax` with these settings."""

    def __init__(self, dim: int, *, scale: float = 1.0, causal: bool = False) -> None:
        super().__init__()
        self.dim, self.scale, self.causal = dim, scale, causal

    def forward(self, input: Tensor, mask: Tensor | None = None) -> Tensor:
        return softmax(input, self.dim, scale=self.scale, mask=mask, causal=self.causal)

    def extra_repr(self) -> str:
        return f"dim={self.dim}, scale={self.scale}, causal={self.causal}"

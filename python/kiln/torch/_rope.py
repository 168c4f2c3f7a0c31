"""Rotary position embedding."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from kiln._errors import ArgumentError
from kiln.torch._differentiable import Context, Kernels, Outputs, Passes, differentiable
from kiln.torch._operators import KERNELS
from kiln.torch._tensors import refuse_gradient

Pairing = Literal["halves", "interleaved"]


class _Rope(Passes):
    name = "rope"
    spellings = {"x": "input"}

    @staticmethod
    def forward(
        kernels: Kernels,
        saves: bool,
        x: Tensor,
        angles: Tensor | None,
        cos: Tensor | None,
        sin: Tensor | None,
        offsets: Tensor | None,
        dim: int,
        pairing: str,
    ) -> Outputs:
        y = torch.empty_like(x)
        tables = {"angles": angles, "cos": cos, "sin": sin, "offsets": offsets}
        kernels.rope(x=x.transpose(0, dim), y=y.transpose(0, dim), **tables, pairing=pairing)
        return (y,)

    @staticmethod
    def save(ctx: Context, inputs: tuple[Any, ...], outputs: Outputs) -> None:
        _, *tables, ctx.dim, ctx.pairing = inputs
        ctx.save_for_backward(*tables)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Outputs:
        tables = dict(zip(("angles", "cos", "sin", "offsets"), ctx.saved_tensors, strict=True))
        dy = dy.transpose(0, ctx.dim)
        dx = torch.empty_like(dy)
        KERNELS.rope_backward(dy=dy, dx=dx, **tables, pairing=ctx.pairing)
        return dx.transpose(0, ctx.dim), *[None] * 6


_rope = differentiable(_Rope)


def rope(
    input: Tensor,
    angles: Tensor | None = None,
    *,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    dim: int = 0,
    offsets: Tensor | None = None,
    pairing: Pairing = "halves",
) -> Tensor:
    """Rotates pairs of features by the angles of their position. The result has the input's layout.

    Args:
        input: Positions, batch and heads in any order, and then the features.
        angles: float32 [positions, R], with an entry for each of the first R features. The others are copied.
        cos: With `sin`, takes the place of `angles`.
        dim: The input's axis of positions, such as 2 for [batch, heads, positions, features].
        offsets: For an input of [tokens, heads, features], int32 [sequences + 1] where each sequence starts.
        pairing: Whether feature i turns with i + R / 2, or 2i with 2i + 1.
    """
    if input.dim() > 1 and dim in (-1, input.dim() - 1):
        raise ArgumentError(f"rope: dim is {dim}, which is the axis of the features")
    for name, table in (("angles", angles), ("cos", cos), ("sin", sin)):
        refuse_gradient("rope", name, table)
    y: Tensor = _rope(input, angles, cos, sin, offsets, dim, pairing)
    return y


class RotaryEmbedding(nn.Module):
    """Rotates the first `features` of each input. Pair i turns by `position / base ** (2 * i / features)`.

    It keeps no table, which converting the model to 16 bits would spoil.
    """

    def __init__(
        self, features: int, base: float = 10000.0, *, dim: int = 0, pairing: Pairing = "halves"
    ) -> None:
        super().__init__()
        self.features, self.base, self.dim, self.pairing = features, base, dim, pairing

    def forward(self, *inputs: Tensor, start: int = 0) -> tuple[Tensor, ...]:
        """Returns each input rotated, such as the queries and the keys. Their first position is `start`."""
        device, length = inputs[0].device, max([it.shape[self.dim] for it in inputs])
        exponents = torch.arange(0, self.features, 2, dtype=torch.float32, device=device) / self.features
        rates = 1 / self.base**exponents
        rates = rates.repeat(2) if self.pairing == "halves" else rates.repeat_interleave(2)
        angles = torch.arange(start, start + length, dtype=torch.float32, device=device)[:, None] * rates
        return tuple([rope(it, angles, dim=self.dim, pairing=self.pairing) for it in inputs])

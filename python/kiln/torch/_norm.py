"""Layer norm and RMS norm."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from kiln._errors import ArgumentError
from kiln.torch._differentiable import Context, Kernels, Outputs, Passes, differentiable
from kiln.torch._direct_norm import try_norm
from kiln.torch._operators import KERNELS
from kiln.torch._tensors import dense_like, gradient_for, is_plain


class _Norm(Passes):
    """The results are y and, with a residual, the sum. A norm that is not `centred` is an RMS norm."""

    name = "norm"
    results = 2
    spellings = {"x": "input"}

    @staticmethod
    def forward(
        kernels: Kernels,
        saves: bool,
        x: Tensor,
        residual: Tensor | None,
        weight: Tensor | None,
        bias: Tensor | None,
        axes: int,
        eps: float,
        dtype: torch.dtype | None,
        centred: bool,
    ) -> Outputs:
        y = torch.empty_like(x, dtype=dtype, memory_format=torch.contiguous_format)
        total = None if residual is None else dense_like(residual)
        statistics = (
            x.new_empty(1 + centred, math.prod(x.shape[:-axes]), dtype=torch.float32) if saves else None
        )
        rstd, mean = ((statistics, 0), (statistics, 1)) if saves else (None, None)
        if centred:
            kernels.layer_norm(
                x=x,
                weight=weight,
                bias=bias,
                y=y,
                mean=mean,
                rstd=rstd,
                residual=residual,
                sum=total,
                eps=eps,
                axes=axes,
            )
        else:
            kernels.rms_norm(
                x=x, weight=weight, y=y, rstd=rstd, residual=residual, sum=total, eps=eps, axes=axes
            )
        return y, total, statistics

    @staticmethod
    def save(ctx: Context, inputs: tuple[Any, ...], outputs: Outputs) -> None:
        x, _, weight, bias, ctx.axes = inputs[:5]
        _, total, statistics = outputs

        # A checkpoint may recompute by the short way what was first run by this one, so both save the same.
        ctx.save_for_backward(x if total is None else total, weight, bias, statistics)

    @staticmethod
    def backward(ctx: Context, dy: Tensor, dsum: Tensor | None) -> Outputs:
        x, weight, bias, statistics = ctx.saved_tensors
        rstd, mean = (statistics, 0), (statistics, 1)
        needs = ctx.needs_input_grad
        dx, dweight, dbias = dense_like(x), gradient_for(weight, needs[2]), gradient_for(bias, needs[3])
        if statistics.shape[0] == 1:
            KERNELS.rms_norm_backward(
                dy=dy, x=x, weight=weight, rstd=rstd, dx=dx, dweight=dweight, dsum=dsum, axes=ctx.axes
            )
        else:
            KERNELS.layer_norm_backward(
                dy=dy,
                x=x,
                weight=weight,
                mean=mean,
                rstd=rstd,
                dx=dx,
                dweight=dweight,
                dbias=dbias,
                dsum=dsum,
                axes=ctx.axes,
            )
        return dx, None if dsum is None else dx, dweight, dbias, None, None, None, None


_norm = differentiable(_Norm)


def count_axes(function: str, input: Tensor, normalized_shape: Sequence[int]) -> int:
    axes = len(normalized_shape)
    if axes == 0 or input.shape[-axes:] != tuple(normalized_shape):
        raise ArgumentError(
            f"{function}: input has the shape {list(input.shape)}, but must end in normalized_shape, "
            f"which is {list(normalized_shape)}"
        )
    return axes


def _result_type() -> torch.dtype | None:
    return torch.float32 if torch.is_autocast_enabled() else None


def _has_eps_of_the_inputs_type() -> bool:
    """The default eps of PyTorch's RMS norm was that of the input's type, and later became float32's."""
    small = torch.full((1,), 2**-7, dtype=torch.bfloat16, device="cpu")
    return bool(torch.nn.functional.rms_norm(small, [1]) < 0.5)


_HAS_EPS_OF_THE_INPUTS_TYPE = _has_eps_of_the_inputs_type()


def _rms_eps(eps: float | None, input: Tensor) -> float:
    if eps is not None:
        return eps
    is_own = _HAS_EPS_OF_THE_INPUTS_TYPE and input.is_floating_point()
    return torch.finfo(input.dtype if is_own else torch.float32).eps


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """Works like PyTorch's `layer_norm`, but the parameters may have another type than the input.

    The result has `dtype`, which by default is the input's, or float32 under autocast.
    """
    axes = count_axes("layer_norm", input, normalized_shape)
    y: Tensor = _norm(input, None, weight, bias, axes, eps, dtype or _result_type(), True)[0]
    return y


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """Works like PyTorch's `rms_norm`, with the types of `layer_norm`."""
    axes = count_axes("rms_norm", input, normalized_shape)
    eps = _rms_eps(eps, input)
    y: Tensor = _norm(input, None, weight, None, axes, eps, dtype or _result_type(), False)[0]
    return y


def add_layer_norm(
    input: Tensor,
    residual: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    dtype: torch.dtype | None = None,
) -> tuple[Tensor, Tensor]:
    """Returns the `layer_norm` of `input + residual`, and that sum in the residual's type."""
    axes = count_axes("add_layer_norm", input, normalized_shape)
    y, total = _norm(input, residual, weight, bias, axes, eps, dtype or _result_type(), True)
    return y, total


def add_rms_norm(
    input: Tensor,
    residual: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
    *,
    dtype: torch.dtype | None = None,
) -> tuple[Tensor, Tensor]:
    """Returns the `rms_norm` of `input + residual`, and that sum in the residual's type."""
    axes = count_axes("add_rms_norm", input, normalized_shape)
    y, total = _norm(
        input, residual, weight, None, axes, _rms_eps(eps, input), dtype or _result_type(), False
    )
    return y, total


class LayerNorm(nn.LayerNorm):
    """`torch.nn.LayerNorm` on kiln's kernels."""

    def forward(self, input: Tensor) -> Tensor:
        if (y := try_norm(self, input, self.eps, True)) is not None:
            return y
        if not is_plain(input):
            return super().forward(input)
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(nn.RMSNorm):
    """`torch.nn.RMSNorm` on kiln's kernels."""

    def forward(self, x: Tensor) -> Tensor:
        eps = _rms_eps(self.eps, x)
        if (y := try_norm(self, x, eps, False)) is not None:
            return y
        if not is_plain(x):
            return super().forward(x)
        return rms_norm(x, self.normalized_shape, self.weight, eps)

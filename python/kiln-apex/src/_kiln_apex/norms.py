"""The two passes of layer norm and RMS norm, with the tensors that Apex's extensions exchange."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from kiln.torch._norm import count_axes
from kiln.torch._operators import NATIVE
from kiln.torch._tensors import dense_like, gradient_for

_LEAST_WEIGHT_IN_FLOAT16 = 2**-19  # Below it, a backward pass from y gives NaN.


def _outputs(x: Tensor, shape: Sequence[int], dtype: torch.dtype | None) -> tuple[int, Tensor, Tensor]:
    axes = count_axes("the norm", x, shape)
    y = torch.empty_like(x, dtype=dtype, memory_format=torch.contiguous_format)
    return axes, y, x.new_empty(math.prod(x.shape[:-axes]), dtype=torch.float32)


def layer_norm(
    x: Tensor,
    shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    dtype: torch.dtype | None = None,
) -> list[Tensor]:
    """Returns y, the mean and rstd."""
    axes, y, rstd = _outputs(x, shape, dtype)
    mean = torch.empty_like(rstd)
    NATIVE.layer_norm(x=x, weight=weight, bias=bias, y=y, mean=mean, rstd=rstd, eps=eps, axes=axes)
    return [y, mean, rstd]


def rms_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None, eps: float, dtype: torch.dtype | None = None
) -> list[Tensor]:
    """Returns y and rstd."""
    axes, y, rstd = _outputs(x, shape, dtype)
    NATIVE.rms_norm(x=x, weight=weight, y=y, rstd=rstd, eps=eps, axes=axes)
    return [y, rstd]


def _divisible(weight: Tensor | None, y: Tensor) -> Tensor | None:
    """Returns a weight that y can be divided by. As in Apex, one that is too small for float16 is raised."""
    if weight is None or y.dtype != torch.float16:
        return weight
    weight = weight.detach()
    return weight.abs().clamp_(min=_LEAST_WEIGHT_IN_FLOAT16).mul_(weight.sign())


def layer_norm_backward(
    dy: Tensor,
    kept: Tensor,
    is_output: bool,
    mean: Tensor | None,
    rstd: Tensor,
    axes: int,
    weight: Tensor | None,
    bias: Tensor | None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Returns dx, dweight and dbias. `kept` is the norm's input, or its output if `is_output`."""
    dx, dweight, dbias = dense_like(kept), gradient_for(weight, True), gradient_for(weight, True)
    if is_output and bias is not None:
        # Given the bias, the kernel answers NaN wherever rounding y has blurred the input. Apex goes on with
        # what is left, and its users' training depends on that.
        kept = torch.sub(kept.detach(), bias.detach(), out=dx)
    NATIVE.layer_norm_backward(
        dy=dy,
        x=None if is_output else kept,
        y=kept if is_output else None,
        mean=None if is_output else mean,
        rstd=rstd,
        weight=_divisible(weight, kept) if is_output else weight,
        dx=dx,
        dweight=dweight,
        dbias=dbias,
        axes=axes,
    )
    return dx, dweight, dbias


def rms_norm_backward(
    dy: Tensor, kept: Tensor, is_output: bool, rstd: Tensor, axes: int, weight: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    """Returns dx and dweight."""
    dx, dweight = dense_like(kept), gradient_for(weight, True)
    x, y, weight = (None, kept, _divisible(weight, kept)) if is_output else (kept, None, weight)
    NATIVE.rms_norm_backward(dy=dy, x=x, y=y, rstd=rstd, weight=weight, dx=dx, dweight=dweight, axes=axes)
    return dx, dweight

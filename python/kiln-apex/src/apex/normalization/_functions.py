"""The norms' autograd functions.

Megatron-LM reads the parameters of their `forward`, so that stays undecorated and positional.
"""

from collections.abc import Sequence
from itertools import zip_longest

from torch import Tensor, is_grad_enabled
from torch.autograd import Function

from _kiln_apex import norms
from kiln.torch._differentiable import Context, Outputs, refuse_second_derivative

Shape = Sequence[int]


def keep(
    ctx: Context,
    x: Tensor,
    outputs: list[Tensor],
    shape: Shape,
    keeps_output: bool,
    *parameters: Tensor | None,
) -> Tensor:
    """Saves what `gradients` needs, and returns the result."""
    y, *statistics = outputs
    ctx.axes, ctx.keeps_output = len(shape), keeps_output
    ctx.save_for_backward(y if keeps_output else x, *parameters, *statistics)
    return y


def gradients(ctx: Context, dy: Tensor) -> Outputs:
    """Returns the gradients of the input and the parameters, and then None for each other argument."""
    if is_grad_enabled():
        refuse_second_derivative("norm")
    results: Outputs
    match ctx.saved_tensors:
        case kept, weight, rstd:
            results = norms.rms_norm_backward(dy, kept, ctx.keeps_output, rstd, ctx.axes, weight)
        case kept, weight, bias, mean, rstd:
            results = norms.layer_norm_backward(
                dy, kept, ctx.keeps_output, mean, rstd, ctx.axes, weight, bias
            )
    return tuple([it if is_needed else None for it, is_needed in zip_longest(results, ctx.needs_input_grad)])


class NormFunction(Function):
    backward = staticmethod(gradients)


class FusedLayerNormFunction(NormFunction):
    @staticmethod
    def forward(
        ctx: Context, input: Tensor, normalized_shape: Shape, eps: float, memory_efficient: bool = False
    ) -> Tensor:
        outputs = norms.layer_norm(input, normalized_shape, None, None, eps)
        return keep(ctx, input, outputs, normalized_shape, memory_efficient, None, None)


class FusedLayerNormAffineFunction(NormFunction):
    @staticmethod
    def forward(
        ctx: Context,
        input: Tensor,
        weight: Tensor,
        bias: Tensor,
        normalized_shape: Shape,
        eps: float,
        memory_efficient: bool = False,
    ) -> Tensor:
        outputs = norms.layer_norm(input, normalized_shape, weight, bias, eps)
        return keep(ctx, input, outputs, normalized_shape, memory_efficient, weight, bias)


class FusedLayerNormAffineMixedDtypesFunction(FusedLayerNormAffineFunction):
    @staticmethod
    def forward(
        ctx: Context,
        input: Tensor,
        weight: Tensor,
        bias: Tensor,
        normalized_shape: Shape,
        eps: float,
        memory_efficient: bool = False,
    ) -> Tensor:
        outputs = norms.layer_norm(input, normalized_shape, weight, bias, eps, weight.dtype)
        return keep(ctx, input, outputs, normalized_shape, memory_efficient, weight, bias)


class FusedRMSNormFunction(NormFunction):
    @staticmethod
    def forward(
        ctx: Context, input: Tensor, normalized_shape: Shape, eps: float, memory_efficient: bool = False
    ) -> Tensor:
        outputs = norms.rms_norm(input, normalized_shape, None, eps)
        return keep(ctx, input, outputs, normalized_shape, memory_efficient, None)


class FusedRMSNormAffineFunction(NormFunction):
    @staticmethod
    def forward(
        ctx: Context,
        input: Tensor,
        weight: Tensor,
        normalized_shape: Shape,
        eps: float,
        memory_efficient: bool = False,
    ) -> Tensor:
        outputs = norms.rms_norm(input, normalized_shape, weight, eps)
        return keep(ctx, input, outputs, normalized_shape, memory_efficient, weight)


class FusedRMSNormAffineMixedDtypesFunction(FusedRMSNormAffineFunction):
    @staticmethod
    def forward(
        ctx: Context,
        input: Tensor,
        weight: Tensor,
        normalized_shape: Shape,
        eps: float,
        memory_efficient: bool = False,
    ) -> Tensor:
        outputs = norms.rms_norm(input, normalized_shape, weight, eps, weight.dtype)
        return keep(ctx, input, outputs, normalized_shape, memory_efficient, weight)

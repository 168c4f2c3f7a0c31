"""The short way for the usual call of a norm module in training.

A small norm's time is all the host's. The general path's layers of Python would add a third to it.
"""

from torch import Tensor, contiguous_format, empty_like, float32, is_autocast_enabled, is_grad_enabled, nn
from torch.compiler import is_compiling

from kiln._errors import ArgumentError, ArgumentTypeError
from kiln.torch._differentiable import Context, Outputs, eager_function, refuse_second_derivative
from kiln.torch._operators import KERNELS, NATIVE, is_watched


def _forward(
    ctx: Context, x: Tensor, weight: Tensor, bias: Tensor | None, eps: float, centred: bool
) -> Tensor:
    y = empty_like(x, dtype=float32 if is_autocast_enabled() else None, memory_format=contiguous_format)
    statistics = x.new_empty(1 + centred, x.numel() // (weight.numel() or 1), dtype=float32)
    if centred:
        NATIVE.layer_norm(
            x=x, weight=weight, bias=bias, y=y, rstd=(statistics, 0), mean=(statistics, 1), eps=eps
        )
    else:
        NATIVE.rms_norm(x=x, weight=weight, y=y, rstd=(statistics, 0), eps=eps)
    ctx.save_for_backward(x, weight, bias, statistics)
    return y


def _backward(ctx: Context, dy: Tensor) -> Outputs:
    if is_grad_enabled():
        refuse_second_derivative("norm")
    x, weight, bias, statistics = ctx.saved_tensors
    needs = ctx.needs_input_grad
    dx = empty_like(x, memory_format=contiguous_format)
    dweight = empty_like(weight) if needs[1] else None
    dbias = empty_like(bias) if needs[2] else None

    is_plain = not is_compiling() and type(dy) is Tensor and not dy.is_neg() and not is_watched((x, weight))
    kernels, rstd, mean = NATIVE if is_plain else KERNELS, (statistics, 0), (statistics, 1)
    if statistics.shape[0] == 2:
        kernels.layer_norm_backward(
            dy=dy, x=x, weight=weight, mean=mean, rstd=rstd, dx=dx, dweight=dweight, dbias=dbias
        )
    else:
        kernels.rms_norm_backward(dy=dy, x=x, weight=weight, rstd=rstd, dx=dx, dweight=dweight)
    return dx, dweight, dbias, None, None


_apply = eager_function("Norm", _forward, _backward)


def try_norm(module: nn.LayerNorm | nn.RMSNorm, x: Tensor, eps: float, centred: bool) -> Tensor | None:
    """Returns the layer norm, or the RMS norm if it is not `centred`. None leaves it to the general path."""
    if is_compiling() or type(x) is not Tensor or not is_grad_enabled() or x.is_nested:
        return None
    try:
        # This is quicker than the attributes. A parametrization or FSDP takes a parameter out of it.
        parameters = module._parameters
        weight, bias = parameters["weight"], parameters["bias"] if centred else None
        if weight is None or weight.shape != module.normalized_shape or is_watched((weight, bias)):
            return None
        return _apply(x, weight, bias, eps, centred)  # type: ignore[no-any-return]
    except (KeyError, ArgumentError, ArgumentTypeError):
        return None

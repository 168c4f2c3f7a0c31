"""The two passes of the softmax extensions that are not causal. A scale may be a tensor on the CPU."""

from torch import Tensor, empty_like

from kiln.torch._operators import NATIVE


def forward(x: Tensor, mask: Tensor | None, scale: float | Tensor) -> Tensor:
    y = empty_like(x)
    NATIVE.softmax(x=x, y=y, mask=mask, scale=float(scale))
    return y


def backward(dy: Tensor, y: Tensor, scale: float | Tensor) -> Tensor:
    """Apex overwrites dy, which autograd may have given to another function too. This leaves it alone."""
    dx = empty_like(y)
    NATIVE.softmax_backward(dy=dy, y=y, dx=dx, scale=float(scale))
    return dx

"""The two passes of the four softmax extensions. A scale may be a tensor on the CPU."""

from torch import Tensor

from kiln.torch._operators import NATIVE
from kiln.torch._tensors import dense_like


def forward(x: Tensor, mask: Tensor | None, scale: float | Tensor, causal: bool = False) -> Tensor:
    y = dense_like(x)
    NATIVE.softmax(x=x, y=y, mask=mask, scale=float(scale), causal=causal)
    return y


def backward(dy: Tensor, y: Tensor, scale: float | Tensor, causal: bool = False) -> Tensor:
    """Apex overwrites dy, which autograd may have given to another function too. This leaves it alone."""
    dx = dense_like(y)
    NATIVE.softmax_backward(dy=dy, y=y, dx=dx, scale=float(scale), causal=causal)
    return dx

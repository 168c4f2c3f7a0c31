"""The causal softmax of scaled scores."""

from torch import Tensor, empty_like

from kiln.torch._operators import NATIVE


def forward(input: Tensor, scale_factor: float | Tensor) -> Tensor:
    y = empty_like(input)
    NATIVE.softmax(x=input, y=y, scale=float(scale_factor), causal=True)
    return y


def backward(output_grads: Tensor, softmax_results: Tensor, scale_factor: float | Tensor) -> Tensor:
    dx = empty_like(softmax_results)
    NATIVE.softmax_backward(dy=output_grads, y=softmax_results, dx=dx, scale=float(scale_factor), causal=True)
    return dx

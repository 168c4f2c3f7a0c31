"""The causal softmax of scaled scores."""

from torch import Tensor

from _kiln_apex import softmax


def forward(input: Tensor, scale_factor: float | Tensor) -> Tensor:
    return softmax.forward(input, None, scale_factor, causal=True)


def backward(output_grads: Tensor, softmax_results: Tensor, scale_factor: float | Tensor) -> Tensor:
    return softmax.backward(output_grads, softmax_results, scale_factor, causal=True)

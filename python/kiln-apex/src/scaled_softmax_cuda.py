"""The softmax of scaled scores."""

from torch import Tensor

from _kiln_apex import softmax

backward = softmax.backward


def forward(input: Tensor, scale_factor: float | Tensor) -> Tensor:
    return softmax.forward(input, None, scale_factor)

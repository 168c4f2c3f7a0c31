"""One dense layer, or two with a GELU between them.

Programs initialise or load these parameters themselves. Apex leaves them as it finds the memory, and here
they start at 0.
"""

import torch
from torch import Tensor, nn

from _kiln_apex.functions import function_class
from kiln.torch import linear, linear_gelu_linear

FusedDenseFunc = DenseNoBiasFunc = function_class(linear)
FusedDenseGeluDenseFunc = function_class(linear_gelu_linear)


def _zeros(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(shape))


class FusedDense(nn.Module):
    bias: Tensor | None

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.weight = _zeros(out_features, in_features)
        self.register_parameter("bias", _zeros(out_features) if bias else None)

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class FusedDenseGeluDense(nn.Module):
    bias1: Tensor | None
    bias2: Tensor | None

    def __init__(
        self, in_features: int, intermediate_features: int, out_features: int, bias: bool = True
    ) -> None:
        super().__init__()
        self.in_features, self.intermediate_features, self.out_features = (
            in_features,
            intermediate_features,
            out_features,
        )
        self.weight1 = _zeros(intermediate_features, in_features)
        self.register_parameter("bias1", _zeros(intermediate_features) if bias else None)
        self.weight2 = _zeros(out_features, intermediate_features)
        self.register_parameter("bias2", _zeros(out_features) if bias else None)

    def forward(self, input: Tensor) -> Tensor:
        return linear_gelu_linear(input, self.weight1, self.bias1, self.weight2, self.bias2)

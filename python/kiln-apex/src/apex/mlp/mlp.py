"""Dense layers with one activation after each, the last one too."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

import mlp_cuda
from apex._autocast_utils import _cast_if_autocast_enabled
from kiln.torch._differentiable import Context, Outputs, refuse_second_derivative


class MlpFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Context, bias: int, activation: int, *args: Tensor) -> Tensor:
        outputs = mlp_cuda.forward(bias, activation, args)
        ctx.bias, ctx.activation, ctx.count = bias, activation, len(args)
        ctx.save_for_backward(*args, *outputs)
        return outputs[0]

    @staticmethod
    def backward(ctx: Context, grad_o: Tensor) -> Outputs:
        if torch.is_grad_enabled():
            refuse_second_derivative("mlp")
        saved = ctx.saved_tensors
        inputs, outputs = saved[: ctx.count], saved[ctx.count :]
        return None, None, *mlp_cuda.backward(ctx.bias, ctx.activation, grad_o, outputs, inputs)


def mlp_function(bias: int, activation: int, *args: Tensor) -> Tensor:
    """`args` has the input, all weights, and then any biases."""
    return MlpFunction.apply(bias, activation, *_cast_if_autocast_enabled(*args))  # type: ignore[no-any-return]


class MLP(nn.Module):
    """Layers from `mlp_sizes[0]` features to `mlp_sizes[-1]`, with `weight_0`, `bias_0` and so on."""

    def __init__(self, mlp_sizes: Sequence[int], bias: bool = True, activation: str = "relu") -> None:
        super().__init__()
        if activation not in mlp_cuda.ACTIVATIONS:
            raise TypeError(f"activation is {activation!r}, but must be one of {mlp_cuda.ACTIVATIONS}")
        self.mlp_sizes, self.num_layers = list(mlp_sizes), len(mlp_sizes) - 1
        self.bias, self.activation = int(bool(bias)), mlp_cuda.ACTIVATIONS.index(activation)
        for index, (inputs, outputs) in enumerate(pairwise(mlp_sizes)):
            self.register_parameter(f"weight_{index}", nn.Parameter(torch.empty(outputs, inputs)))
            if bias:
                self.register_parameter(f"bias_{index}", nn.Parameter(torch.empty(outputs)))
        self.reset_parameters()

    @property
    def weights(self) -> list[Tensor]:
        return [getattr(self, f"weight_{it}") for it in range(self.num_layers)]

    @property
    def biases(self) -> list[Tensor]:
        return [getattr(self, f"bias_{it}") for it in range(self.num_layers * self.bias)]

    def reset_parameters(self) -> None:
        for weight in self.weights:
            nn.init.xavier_normal_(weight)
        for bias in self.biases:
            nn.init.normal_(bias, std=len(bias) ** -0.5)

    def forward(self, input: Tensor) -> Tensor:
        return mlp_function(self.bias, self.activation, input, *self.weights, *self.biases)

    def extra_repr(self) -> str:
        return f"mlp_sizes={self.mlp_sizes}, bias={self.bias}, activation={self.activation}"

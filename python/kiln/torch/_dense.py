"""Dense layers. They follow autocast and PyTorch's setting for TF32."""

import itertools
from collections.abc import Sequence
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor, nn

from kiln._errors import ArgumentError, ArgumentTypeError
from kiln.torch._differentiable import Context, Kernels, Outputs, Passes, differentiable
from kiln.torch._operators import KERNELS
from kiln.torch._tensors import dense_like, gradient_for

Activation = Literal["none", "relu", "gelu_tanh", "gelu_erf", "sigmoid", "silu"]
_Operand = TypeVar("_Operand", Tensor, Tensor | None)

# From PyTorch 2.9 on, the older setting for TF32 cannot be read once this newer one has been used.
_HAS_FP32_PRECISION = torch.__version__ >= "2.9"


def _accumulation() -> str:
    matmul = torch.backends.cuda.matmul
    is_tf32 = matmul.fp32_precision == "tf32" if _HAS_FP32_PRECISION else matmul.allow_tf32
    return "tf32" if is_tf32 else "f32"


# The compiler guards on that setting itself. Its decorator for this would import it, which takes seconds.
_accumulation._dynamo_marked_constant = True  # type: ignore[attr-defined]

# The compiler of PyTorch 2.4 would overwrite a function that is defined under a public name.
matmul_accumulation = _accumulation


def narrowed(tensor: _Operand) -> _Operand:
    """Returns the input of an operation that autocast runs in 16 bits."""
    if tensor is not None and torch.is_autocast_enabled() and tensor.is_floating_point():
        return tensor if tensor.dtype == torch.float64 else tensor.to(torch.get_autocast_dtype("cuda"))
    return tensor


def _result_of(function: str, x: Tensor, name: str, weight: Tensor) -> Tensor:
    """The operation would round a float32 x, but its backward pass would not."""
    if x.dtype != weight.dtype:
        raise ArgumentTypeError(f"{function}: input has the dtype {x.dtype}, but {name} has {weight.dtype}")
    return x.new_empty(x.shape[:-1] + weight.shape[:1])


class _Linear(Passes):
    name = "linear"
    spellings = {"x": "input"}

    @staticmethod
    def forward(
        kernels: Kernels,
        saves: bool,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        activation: str,
        accumulation: str,
    ) -> Outputs:
        y = _result_of("linear", x, "weight", weight)
        z = torch.empty_like(y) if saves and activation in ("gelu_tanh", "gelu_erf", "silu") else None
        kernels.linear(
            x=x, weight=weight, bias=bias, y=y, z=z, activation=activation, accumulation=accumulation
        )
        return y, z

    @staticmethod
    def save(ctx: Context, inputs: tuple[Any, ...], outputs: Outputs) -> None:
        x, weight, bias, activation, accumulation = inputs
        y, z = outputs
        needs_x, needs_y = ctx.needs_input_grad[1], activation in ("relu", "sigmoid")
        ctx.save_for_backward(x if needs_x else None, weight, bias, y if needs_y else None, z)
        ctx.settings = {"activation": activation, "accumulation": accumulation}

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Outputs:
        x, weight, bias, y, z = ctx.saved_tensors
        needs = ctx.needs_input_grad
        dx = dy.new_empty(dy.shape[:-1] + weight.shape[1:]) if needs[0] else None
        dweight, dbias = gradient_for(weight, needs[1]), gradient_for(bias, needs[2])
        KERNELS.linear_backward(
            dy=dy, x=x, weight=weight, y=y, z=z, dx=dx, dweight=dweight, dbias=dbias, **ctx.settings
        )
        return dx, dweight, dbias, None, None


linear_as_given = differentiable(_Linear)
"""Takes the inputs of the forward pass, and converts none of them under autocast."""


def linear(
    input: Tensor, weight: Tensor, bias: Tensor | None = None, activation: Activation = "none"
) -> Tensor:
    """Works like PyTorch's `linear`, and then applies an activation."""
    y: Tensor = linear_as_given(
        narrowed(input), narrowed(weight), narrowed(bias), activation, _accumulation()
    )
    return y


class _LinearGeluLinear(Passes):
    name = "linear_gelu_linear"
    spellings = {"x": "input"}

    @staticmethod
    def forward(
        kernels: Kernels,
        saves: bool,
        x: Tensor,
        weight1: Tensor,
        bias1: Tensor | None,
        weight2: Tensor,
        bias2: Tensor | None,
        activation: str,
        accumulation: str,
    ) -> Outputs:
        hidden = _result_of("linear_gelu_linear", x, "weight1", weight1)
        y = _result_of("linear_gelu_linear", x, "weight2", weight2)
        z = torch.empty_like(hidden) if saves else None
        layers = {"weight1": weight1, "bias1": bias1, "weight2": weight2, "bias2": bias2}
        kernels.linear_gelu_linear(
            x=x, **layers, z=z, hidden=hidden, y=y, activation=activation, accumulation=accumulation
        )
        return y, z, hidden

    @staticmethod
    def save(ctx: Context, inputs: tuple[Any, ...], outputs: Outputs) -> None:
        *operands, activation, accumulation = inputs
        ctx.save_for_backward(*operands, *outputs[1:])
        ctx.settings = {"activation": activation, "accumulation": accumulation}

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Outputs:
        x, weight1, bias1, weight2, bias2, z, hidden = ctx.saved_tensors
        needs = ctx.needs_input_grad
        gradients = {
            "dx": dense_like(x) if needs[0] else None,
            "dweight1": gradient_for(weight1, needs[1]),
            "dbias1": gradient_for(bias1, needs[2]),
            "dweight2": gradient_for(weight2, needs[3]),
            "dbias2": gradient_for(bias2, needs[4]),
        }
        KERNELS.linear_gelu_linear_backward(
            dy=dy, x=x, weight1=weight1, weight2=weight2, z=z, hidden=hidden, **gradients, **ctx.settings
        )
        return *gradients.values(), None, None


_linear_gelu_linear = differentiable(_LinearGeluLinear)


def linear_gelu_linear(
    input: Tensor,
    weight1: Tensor,
    bias1: Tensor | None,
    weight2: Tensor,
    bias2: Tensor | None,
    activation: Literal["gelu_tanh", "gelu_erf"] = "gelu_tanh",
) -> Tensor:
    """Runs two layers with a GELU between them, whose slope the backward pass applies within a matmul."""
    operands = [narrowed(it) for it in (input, weight1, bias1, weight2, bias2)]
    y: Tensor = _linear_gelu_linear(*operands, activation, _accumulation())
    return y


class Linear(nn.Linear):
    """`torch.nn.Linear` on kiln's `linear`, with the further keyword `activation`."""

    def __init__(self, *arguments: Any, activation: Activation = "none", **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.activation = activation

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias, self.activation)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, activation={self.activation}"


class MLP(nn.Module):
    """Dense layers from `sizes[0]` features to `sizes[-1]`, with an activation between each two."""

    def __init__(
        self,
        sizes: Sequence[int],
        bias: bool = True,
        activation: Activation = "relu",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if len(sizes) < 2:
            raise ArgumentError(f"MLP: sizes is {list(sizes)}, but must have the inputs and the outputs")
        layers = [Linear(*it, bias, device, dtype, activation=activation) for it in itertools.pairwise(sizes)]
        layers[-1].activation = "none"
        self.layers = nn.Sequential(*layers)

    def forward(self, input: Tensor) -> Tensor:
        y: Tensor = self.layers(input)
        return y

"""Dense layers that each have the same activation. `inputs` has x, all weights, and then any biases."""

from collections.abc import Sequence
from itertools import zip_longest

from torch import Tensor

from kiln.torch._dense import Activation, matmul_accumulation
from kiln.torch._operators import NATIVE
from kiln.torch._tensors import dense_like

ACTIVATIONS: tuple[Activation, ...] = ("none", "relu", "sigmoid")


def layers_of(use_bias: int, inputs: Sequence[Tensor]) -> list[tuple[Tensor, Tensor | None]]:
    """Returns the weight and the bias of each layer."""
    count = (len(inputs) - 1) // (2 if use_bias else 1)
    return list(zip_longest(inputs[1 : count + 1], inputs[count + 1 :]))


def forward(use_bias: int, activation: int, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Returns the result of each layer, with the last one's first."""
    x, pairs = inputs[0], layers_of(use_bias, inputs)
    rows = x.shape[:-1]
    results = [x.new_empty(*rows, weight.shape[0]) for weight, _ in pairs]
    layers = [
        {"weight": weight, "bias": bias, "y": y, "activation": ACTIVATIONS[activation]}
        for (weight, bias), y in zip(pairs, results, strict=True)
    ]
    NATIVE.mlp(x=x, layers=layers, accumulation=matmul_accumulation())
    return results[::-1]


def backward(
    use_bias: int, activation: int, grad_o: Tensor, fprop_outputs: Sequence[Tensor], inputs: Sequence[Tensor]
) -> list[Tensor | None]:
    """Returns the gradient of each of the inputs. That of x is None unless x requires one."""
    x, gradients = inputs[0], [dense_like(it) for it in inputs]
    each = zip(layers_of(use_bias, inputs), layers_of(use_bias, gradients), fprop_outputs[::-1], strict=True)
    layers = [
        {"weight": weight, "y": y, "dweight": dweight, "dbias": dbias, "activation": ACTIVATIONS[activation]}
        for (weight, _), (dweight, dbias), y in each
    ]
    dx = gradients[0] if x.requires_grad else None
    NATIVE.mlp_backward(dy=grad_o, x=x, layers=layers, dx=dx, accumulation=matmul_accumulation())
    return [dx, *gradients[1:]]

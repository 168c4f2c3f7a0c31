"""One dense layer with a bias, or two with a GELU between them."""

from torch import Tensor

from kiln.torch._dense import matmul_accumulation
from kiln.torch._operators import NATIVE
from kiln.torch._tensors import dense_like


def _result_of(x: Tensor, weight: Tensor) -> Tensor:
    return x.new_empty(*x.shape[:-1], len(weight))


def _gradients_of(weight: Tensor) -> tuple[Tensor, Tensor]:
    return dense_like(weight), weight.new_empty(len(weight))


def linear_bias_forward(input: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    y = _result_of(input, weight)
    NATIVE.linear(x=input, weight=weight, bias=bias, y=y, accumulation=matmul_accumulation())
    return y


def linear_bias_backward(input: Tensor, weight: Tensor, d_output: Tensor) -> list[Tensor]:
    dx, (dweight, dbias) = dense_like(input), _gradients_of(weight)
    NATIVE.linear_backward(
        dy=d_output,
        x=input,
        weight=weight,
        dx=dx,
        dweight=dweight,
        dbias=dbias,
        accumulation=matmul_accumulation(),
    )
    return [dx, dweight, dbias]


def linear_gelu_linear_forward(
    input: Tensor, weight1: Tensor, bias1: Tensor, weight2: Tensor, bias2: Tensor
) -> list[Tensor]:
    """Returns the GELU's result, the second layer's result and the GELU's input."""
    results = {
        "hidden": _result_of(input, weight1),
        "y": _result_of(input, weight2),
        "z": _result_of(input, weight1),
    }
    layers = {"weight1": weight1, "bias1": bias1, "weight2": weight2, "bias2": bias2}
    NATIVE.linear_gelu_linear(x=input, **layers, **results, accumulation=matmul_accumulation())
    return list(results.values())


def linear_gelu_linear_backward(
    input: Tensor, gelu_in: Tensor, output1: Tensor, weight1: Tensor, weight2: Tensor, d_output2: Tensor
) -> list[Tensor]:
    gradients = [dense_like(input), *_gradients_of(weight1), *_gradients_of(weight2)]
    named = dict(zip(("dx", "dweight1", "dbias1", "dweight2", "dbias2"), gradients, strict=True))
    saved = {"x": input, "z": gelu_in, "hidden": output1, "weight1": weight1, "weight2": weight2}
    NATIVE.linear_gelu_linear_backward(dy=d_output2, **saved, **named, accumulation=matmul_accumulation())
    return gradients

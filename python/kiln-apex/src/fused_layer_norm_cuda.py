"""Layer norm and RMS norm. With mixed types, the result has the type of `gamma`."""

from collections.abc import Sequence

from torch import Tensor

from _kiln_apex import norms

Shape = Sequence[int]


def forward(input: Tensor, normalized_shape: Shape, epsilon: float) -> list[Tensor]:
    return norms.layer_norm(input, normalized_shape, None, None, epsilon)


def forward_affine(
    input: Tensor, normalized_shape: Shape, gamma: Tensor, beta: Tensor, epsilon: float
) -> list[Tensor]:
    return norms.layer_norm(input, normalized_shape, gamma, beta, epsilon)


def forward_affine_mixed_dtypes(
    input: Tensor, normalized_shape: Shape, gamma: Tensor, beta: Tensor, epsilon: float
) -> list[Tensor]:
    return norms.layer_norm(input, normalized_shape, gamma, beta, epsilon, gamma.dtype)


def backward_affine(
    dout: Tensor,
    mean: Tensor | None,
    invvar: Tensor,
    input_or_output: Tensor,
    normalized_shape: Shape,
    gamma: Tensor,
    beta: Tensor,
    epsilon: float,
    memory_efficient: bool = False,
) -> Sequence[Tensor | None]:
    axes = len(normalized_shape)
    return norms.layer_norm_backward(dout, input_or_output, memory_efficient, mean, invvar, axes, gamma, beta)


def backward(
    dout: Tensor,
    mean: Tensor | None,
    invvar: Tensor,
    input_or_output: Tensor,
    normalized_shape: Shape,
    epsilon: float,
    memory_efficient: bool = False,
) -> Tensor:
    axes = len(normalized_shape)
    return norms.layer_norm_backward(dout, input_or_output, memory_efficient, mean, invvar, axes, None, None)[
        0
    ]


def rms_forward(input: Tensor, normalized_shape: Shape, epsilon: float) -> list[Tensor]:
    return norms.rms_norm(input, normalized_shape, None, epsilon)


def rms_forward_affine(input: Tensor, normalized_shape: Shape, gamma: Tensor, epsilon: float) -> list[Tensor]:
    return norms.rms_norm(input, normalized_shape, gamma, epsilon)


def rms_forward_affine_mixed_dtypes(
    input: Tensor, normalized_shape: Shape, gamma: Tensor, epsilon: float
) -> list[Tensor]:
    return norms.rms_norm(input, normalized_shape, gamma, epsilon, gamma.dtype)


def rms_backward_affine(
    dout: Tensor,
    invvar: Tensor,
    input_or_output: Tensor,
    normalized_shape: Shape,
    gamma: Tensor,
    epsilon: float,
    memory_efficient: bool = False,
) -> Sequence[Tensor | None]:
    return norms.rms_norm_backward(
        dout, input_or_output, memory_efficient, invvar, len(normalized_shape), gamma
    )


def rms_backward(
    dout: Tensor,
    invvar: Tensor,
    input_or_output: Tensor,
    normalized_shape: Shape,
    epsilon: float,
    memory_efficient: bool = False,
) -> Tensor:
    return norms.rms_norm_backward(
        dout, input_or_output, memory_efficient, invvar, len(normalized_shape), None
    )[0]

"""`in1[idx1] * in2`, and its first and second derivatives. Each function writes its first arguments."""

from torch import Tensor

from kiln.torch._operators import NATIVE


def float_forward(out: Tensor, in1: Tensor, in2: Tensor, idx1: Tensor) -> None:
    NATIVE.index_multiply(a=in1, b=in2, index=idx1, y=out)


def float_backward(
    grad_in1: Tensor, grad_in2: Tensor, grad_out: Tensor, in1: Tensor, in2: Tensor, idx1: Tensor
) -> None:
    NATIVE.index_multiply_backward(dy=grad_out, a=in1, b=in2, index=idx1, da=grad_in1, db=grad_in2)


def float_backward_backward(
    grad_grad_out: Tensor,
    grad_in1: Tensor,
    grad_in2: Tensor,
    grad_out: Tensor,
    grad_grad_in1: Tensor,
    grad_grad_in2: Tensor,
    in1: Tensor,
    in2: Tensor,
    idx1: Tensor,
) -> None:
    given = {"dda": grad_grad_in1, "ddb": grad_grad_in2, "dy": grad_out, "a": in1, "b": in2, "index": idx1}
    NATIVE.index_multiply_double_backward(**given, ddy=grad_grad_out, da=grad_in1, db=grad_in2)


half_forward, half_backward, half_backward_backward = float_forward, float_backward, float_backward_backward

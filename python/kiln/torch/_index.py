"""The product of rows that an index picks, and other rows. It has a second derivative."""

from typing import Any

from torch import Tensor

from kiln.torch._differentiable import Context, Kernels, Outputs, Passes, differentiable
from kiln.torch._operators import KERNELS
from kiln.torch._tensors import dense_like


class _Gradients(Passes):
    name = "index_multiply_backward"
    results = 2

    @staticmethod
    def forward(kernels: Kernels, saves: bool, dy: Tensor, a: Tensor, b: Tensor, index: Tensor) -> Outputs:
        da, db = dense_like(a), dense_like(b)
        kernels.index_multiply_backward(dy=dy, a=a, b=b, index=index, da=da, db=db)
        return da, db

    @staticmethod
    def save(ctx: Context, inputs: tuple[Any, ...], outputs: Outputs) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Context, dda: Tensor, ddb: Tensor) -> Outputs:
        dy, a, b, index = ctx.saved_tensors
        ddy, da, db = dense_like(b), dense_like(a), dense_like(b)
        KERNELS.index_multiply_double_backward(
            dda=dda, ddb=ddb, dy=dy, a=a, b=b, index=index, ddy=ddy, da=da, db=db
        )
        return ddy, da, db, None


_gradients = differentiable(_Gradients)


class _IndexMultiply(Passes):
    name = "index_multiply"
    has_second_derivative = True

    @staticmethod
    def forward(kernels: Kernels, saves: bool, a: Tensor, b: Tensor, index: Tensor) -> Outputs:
        y = dense_like(b)
        kernels.index_multiply(a=a, b=b, index=index, y=y)
        return (y,)

    @staticmethod
    def save(ctx: Context, inputs: tuple[Any, ...], outputs: Outputs) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Outputs:
        return *_gradients(dy, *ctx.saved_tensors), None


_index_multiply = differentiable(_IndexMultiply)


def index_multiply(a: Tensor, b: Tensor, index: Tensor) -> Tensor:
    """Returns `a[index] * b`, without storing `a[index]`. An index that is out of range gives NaN."""
    y: Tensor = _index_multiply(a, b, index)
    return y

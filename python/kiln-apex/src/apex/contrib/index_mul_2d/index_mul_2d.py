"""The function `index_mul_2d`."""

from torch import Tensor

from _kiln_apex.functions import function_class
from kiln.torch import index_multiply


def index_mul_2d(in1: Tensor, in2: Tensor, idx1: Tensor) -> Tensor:
    """Returns `in1[idx1] * in2`, which has a second derivative."""
    return index_multiply(in1, in2, idx1)


IndexMul2d_ = function_class(index_mul_2d)

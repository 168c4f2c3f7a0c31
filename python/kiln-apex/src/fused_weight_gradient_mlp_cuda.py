"""Adds a dense layer's weight gradient to `d_weight`, which has the factors' type or float32."""

from torch import Tensor

from kiln.torch._dense import matmul_accumulation
from kiln.torch._operators import NATIVE


def wgrad_gemm_accum_fp32(input: Tensor, d_output: Tensor, d_weight: Tensor) -> None:
    x, dy = input.flatten(0, -2), d_output.flatten(0, -2)
    NATIVE.linear_backward(dy=dy, x=x, dweight=d_weight, accumulate=True, accumulation=matmul_accumulation())


wgrad_gemm_accum_fp16 = wgrad_gemm_accum_fp32

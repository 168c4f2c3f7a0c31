"""The interface of torch-cublas-hgemm: float16 matmuls that also sum in float16, for inference.

Each gives `a @ b.mT`. An `epilogue_str` is "NONE", "RELU" or "GELU". No result has a gradient.
"""

import torch
from torch import Tensor, nn

from kiln.torch._dense import linear_as_given
from kiln.torch._operators import KERNELS

__all__ = [
    "CublasLinear",
    "CublasLinearGelu",
    "CublasLinearRelu",
    "cublas_half_matmul",
    "cublas_half_matmul_batched_simple",
    "cublas_half_matmul_simple",
    "cublaslt_fused_half_matmul_batched_simple",
    "cublaslt_fused_half_matmul_simple",
    "hgemv_simt",
]

_ACTIVATIONS = {None: "none", "NONE": "none", "RELU": "relu", "GELU": "gelu_tanh"}


def _activation_of(epilogue: str | None) -> str:
    if epilogue not in _ACTIVATIONS:
        raise ValueError(f"epilogue_str is {epilogue!r}, but must be 'NONE', 'RELU' or 'GELU'")
    return _ACTIVATIONS[epilogue]


@torch.no_grad()
def _product(a: Tensor, b: Tensor, bias: Tensor | None, activation: str) -> Tensor:
    bias = None if bias is None or bias.numel() == 0 else bias
    if b.dim() == 2:
        y: Tensor = linear_as_given(a, b, bias, activation, "f16")
        return y
    c = a.new_empty(len(b), a.shape[-2], b.shape[-2])
    KERNELS.matmul(a=a, b=b, bias=bias, c=c, transpose_b=True, activation=activation, accumulation="f16")
    return c


def cublas_half_matmul_simple(a: Tensor, b: Tensor) -> Tensor:
    return _product(a, b, None, "none")


def cublaslt_fused_half_matmul_simple(
    a: Tensor, b: Tensor, bias: Tensor | None = None, epilogue_str: str | None = None
) -> Tensor:
    return _product(a, b, bias, _activation_of(epilogue_str))


cublas_half_matmul_batched_simple = cublas_half_matmul_simple
cublaslt_fused_half_matmul_batched_simple = cublaslt_fused_half_matmul_simple


def hgemv_simt(vec: Tensor, mat: Tensor, block_dim_x: int = 32) -> Tensor:
    return _product(vec, mat, None, "none")


def cublas_half_matmul(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    epilogue_str: str | None = None,
    has_bias: bool = False,
) -> Tensor:
    """Takes an x of any floating-point type, and returns that type. A vector gives one row."""
    activation = _activation_of(epilogue_str)
    if activation == "gelu_tanh" and x.numel() == x.shape[-1]:
        activation = "gelu_erf"  # The original has another formula for one row.
    rows = torch.atleast_2d(x.detach()).half()
    return _product(rows, weight, bias if has_bias else None, activation).to(x.dtype)


class CublasLinear(nn.Linear):
    """`torch.nn.Linear` in float16, to which its first call converts it."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = torch.float16,
        epilogue_str: str = "NONE",
    ) -> None:
        # ComfyUI mixes this class with another `Linear`, whose constructor this then calls.
        super().__init__(in_features, out_features, bias=bias, device=device, dtype=dtype)
        self._epilogue_str, self.has_bias = epilogue_str, bias

    def forward(self, x: Tensor) -> Tensor:
        if self.weight.dtype != torch.float16:
            self.to(dtype=torch.float16)
        return cublas_half_matmul(x, self.weight, self.bias, self._epilogue_str, self.has_bias)


class CublasLinearGelu(CublasLinear):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = torch.float16,
    ) -> None:
        super().__init__(in_features, out_features, bias, device, dtype, "GELU")


class CublasLinearRelu(CublasLinear):
    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = torch.float16,
    ) -> None:
        super().__init__(in_features, out_features, bias, device, dtype, "RELU")

"""`FastLayerNorm` has the kernels of `MixedFusedLayerNorm`, and so takes any width."""

import torch
from torch import Tensor, nn

from _kiln_apex import norms
from apex.normalization._functions import NormFunction, keep
from apex.normalization.fused_layer_norm import mixed_dtype_fused_layer_norm_affine
from kiln.torch._differentiable import Context


class FastLayerNormFN(NormFunction):
    @staticmethod
    def forward(
        ctx: Context, x: Tensor, gamma: Tensor, beta: Tensor, epsilon: float, memory_efficient: bool = False
    ) -> Tensor:
        outputs = norms.layer_norm(x, gamma.shape, gamma, beta, epsilon, gamma.dtype)
        return keep(ctx, x, outputs, gamma.shape, memory_efficient, gamma, beta)


def _fast_layer_norm(
    x: Tensor, weight: Tensor, bias: Tensor, epsilon: float, memory_efficient: bool = False
) -> Tensor:
    return mixed_dtype_fused_layer_norm_affine(x, weight, bias, weight.shape, epsilon, memory_efficient)


class FastLayerNorm(nn.Module):
    def __init__(self, hidden_size: int, eps: float = 1e-5, memory_efficient: bool = False) -> None:
        super().__init__()
        self.epsilon, self.memory_efficient = eps, memory_efficient
        self.weight = nn.Parameter(torch.ones(hidden_size))
        self.bias = nn.Parameter(torch.zeros(hidden_size))

    def reset_parameters(self) -> None:
        nn.init.ones_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        return _fast_layer_norm(x, self.weight, self.bias, self.epsilon, self.memory_efficient)

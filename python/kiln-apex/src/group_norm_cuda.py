"""Group norm with an optional SiLU. kiln chooses the passes itself. `sums` has the means and rstd."""

import torch
from torch import Tensor

from kiln.torch._operators import NATIVE


def forward(
    input: Tensor,
    groups: int,
    weight: Tensor,
    bias: Tensor,
    eps: float,
    passes: int,
    with_swish: bool = False,
) -> list[Tensor]:
    y, sums = torch.empty_like(input), input.new_empty(2 * len(input) * groups, dtype=torch.float32)
    mean, rstd = sums.view(2, len(input), groups)
    NATIVE.group_norm(
        x=input, weight=weight, bias=bias, y=y, mean=mean, rstd=rstd, groups=groups, eps=eps, silu=with_swish
    )
    return [y, sums]


def backward(
    grad_output: Tensor,
    sums: Tensor,
    input: Tensor,
    groups: int,
    weight: Tensor,
    bias: Tensor,
    eps: float,
    passes: int,
    with_swish: bool = False,
) -> list[Tensor]:
    dx, dweight, dbias = map(torch.empty_like, (input, weight, bias))
    mean, rstd = sums.view(2, len(input), groups)
    saved = {"x": input, "weight": weight, "bias": bias, "mean": mean, "rstd": rstd}
    NATIVE.group_norm_backward(
        dy=grad_output, **saved, dx=dx, dweight=dweight, dbias=dbias, groups=groups, silu=with_swish
    )
    return [dx, dweight, dbias]

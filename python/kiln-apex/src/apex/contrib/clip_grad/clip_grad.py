"""The function `clip_grad_norm_`."""

from collections.abc import Iterable

import torch
from torch import Tensor

import kiln.torch
from _kiln_apex.devices import suits_kernels


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Works like PyTorch's, which it calls for another norm than the 2-norm, for the CPU and for float64."""
    params = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    is_fused = (
        float(norm_type) == 2
        and max_norm > 0
        and all(it.grad is None or suits_kernels(it.grad) for it in params)
    )
    clip = kiln.torch.clip_grad_norm_ if is_fused else torch.nn.utils.clip_grad_norm_
    return clip(params, max_norm, norm_type, error_if_nonfinite)

"""The norm of a model's gradients, and clipping by it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from kiln._errors import ArgumentError, Error
from kiln.torch._operators import KERNELS
from kiln.torch._shards import Placement, joined_norm, local_gradient, refuse_flattened
from kiln.torch._tensors import mark_written


def total_norm(lists: Iterable[tuple[Placement, Sequence[Tensor]]], kind: str = "l2") -> Tensor:
    """Returns the norm of all tensors of all ranks, on the GPU of the first."""
    norms = []
    for placement, tensors in lists:
        norm = torch.empty((), dtype=torch.float32, device=placement.device)
        KERNELS.list_norm(x=tensors, total_norm=norm, norm_kind=kind)
        norms.append(placement.whole_norms(norm, kind))
    return (
        norms[0]
        if len(norms) == 1
        else joined_norm(torch.stack([it.to(norms[0].device) for it in norms]), kind)
    )


@torch.no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Works like PyTorch's `clip_grad_norm_` for the 2-norm and the largest magnitude, and returns float32.

    Gradients whose norm is not finite are left as they are. An optimizer's `max_grad_norm` is faster, because
    it need not write the gradients. `foreach` makes no difference.
    """
    if float(norm_type) not in (2, math.inf):
        raise ArgumentError(f"clip_grad_norm_: norm_type is {norm_type}, but must be 2 or inf")
    if not max_norm > 0:
        raise ArgumentError(f"clip_grad_norm_: max_norm is {max_norm}, but must be above 0")

    lists: dict[Placement, list[Tensor]] = defaultdict(list)
    for param in [parameters] if isinstance(parameters, Tensor) else parameters:
        refuse_flattened("clip_grad_norm_", param)
        if (grad := local_gradient(param)) is not None:
            lists[Placement.of(param)].append(grad)
    if not lists:
        return torch.zeros((), dtype=torch.float32)

    norm = total_norm(lists.items(), "l2" if float(norm_type) == 2 else "max")
    if error_if_nonfinite and not norm.isfinite():
        raise Error(f"clip_grad_norm_: the norm of the gradients is {float(norm)}")
    for placement, grads in lists.items() if max_norm < math.inf else ():
        KERNELS.clip_by_norm(grads=grads, norm=norm.to(placement.device), max_norm=float(max_norm))
        mark_written(grads)
    return norm

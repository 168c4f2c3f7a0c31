"""Parameters of which each rank holds a part, as under FSDP."""

from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import Parameter

from kiln._errors import ArgumentError


def is_distributed(tensor: Tensor) -> bool:
    """Says whether it is a DTensor, without importing that class."""
    # The first test is for the compiler of PyTorch 2.4, which cannot trace `hasattr`.
    return type(tensor) not in (Tensor, Parameter) and hasattr(type(tensor), "device_mesh")


def local(tensor: Any) -> Tensor:
    """Returns this rank's part of a tensor."""
    part: Tensor = tensor.to_local() if is_distributed(tensor) else tensor
    return part


def local_gradient(param: Any) -> Tensor | None:
    """Returns the part of the gradient that goes with this rank's part of the parameter."""
    grad = param.grad
    if grad is None or not is_distributed(param):
        return grad  # type: ignore[no-any-return]
    if grad.placements != param.placements:
        param.grad = grad = grad.redistribute(placements=param.placements)
    return local(grad)


class Placement(NamedTuple):
    """Parameters with equal placements can be in one call of an operation on lists."""

    device: torch.device
    dtype: torch.dtype
    grad_dtype: torch.dtype
    groups: "tuple[dist.ProcessGroup, ...]"
    """The groups over whose ranks the parameter is split."""

    @staticmethod
    def of(param: Any) -> "Placement":
        splits = enumerate(param.placements) if is_distributed(param) else ()
        groups = tuple(param.device_mesh.get_group(axis) for axis, it in splits if not it.is_replicate())
        return Placement(
            param.device, param.dtype, (param if param.grad is None else param.grad).dtype, groups
        )

    def whole_norms(self, norms: Tensor, kind: str = "l2") -> Tensor:
        """Returns the norms of whole tensors, given those of this rank's parts."""
        for group in self.groups:
            # Gathering, unlike a maximum across ranks, keeps a NaN. Float64 holds the square of any float32.
            parts = norms.new_zeros((group.size(), *norms.shape), dtype=torch.float64)
            parts[group.rank()] = norms
            dist.all_reduce(parts, group=group)
            norms = joined_norm(parts, kind)
        return norms


def joined_norm(norms: Tensor, kind: str) -> Tensor:
    """Returns the norm of the parts whose own norms lie along the first axis."""
    return norms.amax(0).float() if kind == "max" else norms.double().square().sum(0).sqrt().float()


def refuse_flattened(function: str, param: Tensor) -> None:
    """Raises for a part whose other ranks cannot be told from the tensor, since its norm would be wrong."""
    if getattr(param, "_fsdp_flattened", False):
        raise ArgumentError(
            f"{function} needs the norms of whole tensors, which FullyShardedDataParallel hides. Use "
            "fully_shard, or clip with that model's own clip_grad_norm_"
        )

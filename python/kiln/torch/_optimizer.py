"""The keywords that all of kiln's optimizers take, and PyTorch's form of their checkpoints."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from kiln._errors import ArgumentError
from kiln.torch._bucket_optimizer import BucketOptimizer, Group


class Optimizer(BucketOptimizer):
    """The base of kiln's optimizers. They keep their state in float32.

    Beside their own settings, all of them take these, for all parameters or for a group:

    Args:
        maximize: Whether to climb instead.
        max_grad_norm: If above 0, a step first scales the gradients so that the norm of all of them is at
            most this. It leaves `grad` as it is, and is skipped if that norm is not finite.
        master_weights: Whether to keep and update a float32 copy of each 16-bit parameter. Without one, such
            a parameter is rounded stochastically.
        foreach, fused, capturable: PyTorch's choices of an implementation, which make no difference here.
    """

    def __init__(
        self,
        params: ParamsT,
        defaults: Group,
        *,
        maximize: bool = False,
        max_grad_norm: float = 0.0,
        master_weights: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        capturable: bool = True,
        differentiable: bool = False,
    ) -> None:
        if differentiable:
            raise ArgumentError(f"{type(self).__name__}: differentiable is True, but a step has no gradient")
        shared = {"maximize": maximize, "max_grad_norm": max_grad_norm, "master_weights": master_weights}
        super().__init__(params, defaults | shared)

    def _max_norm(self, group: Group) -> float:
        return float(group["max_grad_norm"] or 0)

    def _master_types(self, group: Group) -> Collection[torch.dtype]:
        return (torch.float16, torch.bfloat16) if group["master_weights"] else ()

    def _shared_arguments(self, group: Group) -> dict[str, Any]:
        return {"scale": -1.0 if group["maximize"] else 1.0}

    def state_dict(self) -> dict[str, Any]:
        """Returns the state in the form of PyTorch's optimizers, which keep their steps on the CPU."""

        def convert(_: torch.optim.Optimizer, saved: dict[str, Any]) -> None:
            for index, state in saved["state"].items():
                if isinstance(state.get("step"), Tensor):
                    saved["state"][index] = state | {"step": state["step"].to("cpu", torch.float64)}

        with self.register_state_dict_post_hook(convert, prepend=True):
            return super().state_dict()

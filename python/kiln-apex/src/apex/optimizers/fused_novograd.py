"""NovoGrad."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

import amp_C
from apex.optimizers._base import CountingOptimizer
from kiln.torch._bucket_optimizer import Group
from kiln.torch._buckets import Bucket
from kiln.torch._operators import KERNELS


class FusedNovoGrad(CountingOptimizer):
    """NovoGrad, whose second moment is one norm for each tensor. A `norm_type` of 0 is the largest magnitude.

    In a checkpoint, a group's `exp_avg_sq` has the norms of its 16-bit parameters, and then the others.
    """

    moment_mode: int
    _numbers: ClassVar[Mapping[str, torch.dtype]] = {"step": torch.int32, "grad_norm": torch.float32}
    _needs_tensor_norms = True
    multi_tensor_novograd = staticmethod(amp_C.multi_tensor_novograd)

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        bias_correction: bool = True,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        reg_inside_moment: bool = False,
        grad_averaging: bool = True,
        norm_type: int = 2,
        init_zero: bool = False,
        set_grad_none: bool = True,
    ) -> None:
        defaults = {"lr": lr, "bias_correction": bias_correction, "betas": betas, "eps": eps}
        defaults |= {
            "weight_decay": weight_decay,
            "grad_averaging": grad_averaging,
            "norm_type": norm_type,
            "init_zero": init_zero,
        }
        mode = int(not reg_inside_moment)
        super().__init__(
            params, defaults, amsgrad, moment_mode=mode, adam_w_mode=mode, set_grad_none=set_grad_none
        )

    def _check(self, group: Group) -> None:
        super()._check(group)
        if group["norm_type"] not in (0, 2):
            raise ValueError(f"FusedNovoGrad: norm_type is {group['norm_type']}, but must be 0 or 2")

    def _lists(self, group: Group) -> Mapping[str, str]:
        return {"m": "exp_avg"}

    def _update(self, bucket: Bucket, group: Group, **arguments: Any) -> None:
        if bucket.placement.groups:
            raise ValueError("FusedNovoGrad needs whole tensors, but a parameter is split among ranks")
        KERNELS.novograd(
            **self._moment_settings(bucket, group) | arguments,
            norms=bucket.numbers["grad_norm"],
            norm_kind="l2" if group["norm_type"] == 2 else "max",
            grad_averaging=group["grad_averaging"],
            start_at_zero=group["init_zero"],
        )

    def _states_by_type(self, group: Group) -> list[list[dict[str, Any]]]:
        stepped = [it for it in group["params"] if self.state.get(it)]
        return [
            [self.state[it] for it in stepped if (it.dtype == torch.float32) == is_wide]
            for is_wide in (False, True)
        ]

    def state_dict(self) -> dict[str, Any]:
        saved = super().state_dict()
        for group, saved_group in zip(self.param_groups, saved["param_groups"], strict=True):
            if "step" in group:
                each = [[float(it["grad_norm"]) for it in states] for states in self._states_by_type(group)]
                saved_group["exp_avg_sq"] = [
                    torch.tensor(it, device=group["params"][0].device) for it in each
                ]
        return saved

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for group in self.param_groups:
            saved: list[Tensor] = group.pop("exp_avg_sq", [])
            for norms, states in zip(saved, self._states_by_type(group), strict=False):
                if len(norms) != len(states):
                    raise ValueError(
                        f"FusedNovoGrad: a group has {len(norms)} norms for {len(states)} parameters"
                    )
                for state, norm in zip(states, norms.tolist(), strict=True):
                    state.update(grad_norm=norm, step=group["step"])

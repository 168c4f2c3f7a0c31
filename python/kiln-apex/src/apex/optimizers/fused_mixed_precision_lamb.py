"""LAMB with masters and loss scaling."""

from collections.abc import Collection
from typing import Any

import torch
from torch.optim.optimizer import ParamsT

import amp_C
from apex.optimizers._base import Closure
from apex.optimizers.fused_lamb import LambOptimizer
from kiln.torch._bucket_optimizer import Group


class FusedMixedPrecisionLamb(LambOptimizer):
    """`FusedLAMB` for graphs and loss scaling. Parameters of `reduced_precision_dtype` get a `master`."""

    reduced_precision_dtype: torch.dtype | None
    param_groups_full_precision = property(LambOptimizer._list_masters)
    _step_supports_amp_scaling = True
    multi_tensor_lamb = staticmethod(amp_C.multi_tensor_lamb_mp)
    multi_tensor_l2norm = staticmethod(amp_C.multi_tensor_l2norm_mp)

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        step: int = 0,
        bias_correction: bool = True,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 0.01,
        amsgrad: bool = False,
        adam_w_mode: bool = True,
        grad_averaging: bool = True,
        max_grad_norm: float = 1.0,
        use_nvlamb: bool = False,
        reduced_precision_dtype: torch.dtype | None = None,
    ) -> None:
        defaults = {"lr": lr, "step": [step], "bias_correction": bias_correction, "betas": betas, "eps": eps}
        defaults |= {
            "weight_decay": weight_decay,
            "grad_averaging": grad_averaging,
            "max_grad_norm": max_grad_norm,
        }
        attributes = {"use_nvlamb": use_nvlamb, "reduced_precision_dtype": reduced_precision_dtype}
        super().__init__(params, defaults, amsgrad, adam_w_mode=int(adam_w_mode), **attributes)

    def step(self, closure: Closure = None, *scaler: Any, **named_scaler: Any) -> Any:
        """Also takes a `grad_scaler`, as `FusedAdam.step` does."""
        return self._step_with(closure, *scaler, **named_scaler)

    def _master_types(self, group: Group) -> Collection[torch.dtype]:
        return [it for it in (torch.float16, torch.bfloat16) if it == self.reduced_precision_dtype]

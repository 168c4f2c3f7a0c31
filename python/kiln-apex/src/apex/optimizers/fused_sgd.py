"""Stochastic gradient descent."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch.optim.optimizer import ParamsT, required

import amp_C
from apex.optimizers._base import FusedOptimizer
from kiln.torch._bucket_optimizer import Group
from kiln.torch._buckets import Bucket
from kiln.torch._operators import KERNELS


class FusedSGD(FusedOptimizer):
    """`torch.optim.SGD`. With `wd_after_momentum`, the decay bypasses the momentum."""

    wd_after_momentum: bool
    multi_tensor_sgd = staticmethod(amp_C.multi_tensor_sgd)

    # Each parameter's first step starts its momentum, without dampening.
    _numbers: ClassVar[Mapping[str, torch.dtype]] = {"step": torch.int32}

    def __init__(
        self,
        params: ParamsT,
        lr: Any = required,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        wd_after_momentum: bool = False,
        materialize_master_grads: bool = True,
        set_grad_none: bool = False,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError("FusedSGD: nesterov needs momentum, and no dampening")
        super().__init__(
            params,
            {
                "lr": lr,
                "momentum": momentum,
                "dampening": dampening,
                "weight_decay": weight_decay,
                "nesterov": nesterov,
            },
            wd_after_momentum=wd_after_momentum,
            materialize_master_grads=materialize_master_grads,
            set_grad_none=set_grad_none,
        )

    def _lists(self, group: Group) -> Mapping[str, str]:
        return {"m": "momentum_buffer"} if group["momentum"] else {}

    def _state_type(self, param: torch.Tensor) -> torch.dtype:
        return param.dtype

    def _update(self, bucket: Bucket, group: Group, **arguments: Any) -> None:
        settings = {key: group[key] for key in ("momentum", "dampening", "nesterov") if group["momentum"]}
        KERNELS.sgd(**arguments, **settings, decay_after_momentum=self.wd_after_momentum)

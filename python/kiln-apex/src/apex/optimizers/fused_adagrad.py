"""Adagrad."""

from collections.abc import Mapping
from typing import Any

from torch.optim.optimizer import ParamsT

import amp_C
from apex.optimizers._base import FusedOptimizer
from kiln.torch._bucket_optimizer import Group
from kiln.torch._buckets import Bucket
from kiln.torch._operators import KERNELS


class FusedAdagrad(FusedOptimizer):
    """Adagrad. With `adagrad_w_mode`, the decay is decoupled."""

    adagrad_w_mode: int
    multi_tensor_adagrad = staticmethod(amp_C.multi_tensor_adagrad)

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        eps: float = 1e-10,
        weight_decay: float = 0.0,
        set_grad_none: bool = True,
        adagrad_w_mode: bool = False,
    ) -> None:
        defaults = {"lr": lr, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, defaults, set_grad_none=set_grad_none, adagrad_w_mode=int(adagrad_w_mode))

    def _lists(self, group: Group) -> Mapping[str, str]:
        return {"v": "sum"}

    def _update(self, bucket: Bucket, group: Group, **arguments: Any) -> None:
        KERNELS.adagrad(**arguments, eps=group["eps"], decoupled=self.adagrad_w_mode)

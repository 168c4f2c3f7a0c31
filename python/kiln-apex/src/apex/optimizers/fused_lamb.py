"""LAMB."""

from collections.abc import Mapping
from typing import Any

from torch.optim.optimizer import ParamsT

import amp_C
from apex.optimizers._base import CountingOptimizer
from kiln.torch._bucket_optimizer import Group
from kiln.torch._buckets import Bucket
from kiln.torch._optimizers import MOMENTS, run_lamb


class LambOptimizer(CountingOptimizer):
    """What both forms of LAMB share. As in Apex, a group's own `max_grad_norm` does not count."""

    use_nvlamb: bool
    _needs_tensor_norms = True

    def _lists(self, group: Group) -> Mapping[str, str]:
        return MOMENTS

    def _max_norm(self, group: Group) -> float:
        return float(self.defaults["max_grad_norm"] or 0)

    def _update(self, bucket: Bucket, group: Group, **arguments: Any) -> None:
        settings = {"grad_averaging": group["grad_averaging"], "always_adapt": self.use_nvlamb}
        run_lamb(bucket, arguments | self._moment_settings(bucket, group) | settings)


class FusedLAMB(LambOptimizer):
    """LAMB. Without `use_nvlamb`, it scales an update to its tensor's norm only where there is decay."""

    multi_tensor_lamb = staticmethod(amp_C.multi_tensor_lamb)
    multi_tensor_l2norm = staticmethod(amp_C.multi_tensor_l2norm)

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        bias_correction: bool = True,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 0.01,
        amsgrad: bool = False,
        adam_w_mode: bool = True,
        grad_averaging: bool = True,
        set_grad_none: bool = True,
        max_grad_norm: float = 1.0,
        use_nvlamb: bool = False,
    ) -> None:
        defaults = {"lr": lr, "bias_correction": bias_correction, "betas": betas, "eps": eps}
        defaults |= {
            "weight_decay": weight_decay,
            "grad_averaging": grad_averaging,
            "max_grad_norm": max_grad_norm,
        }
        super().__init__(
            params,
            defaults,
            amsgrad,
            adam_w_mode=int(adam_w_mode),
            set_grad_none=set_grad_none,
            use_nvlamb=use_nvlamb,
        )

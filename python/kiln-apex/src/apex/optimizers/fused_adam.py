"""Adam and AdamW."""

from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch.optim.optimizer import ParamsT

import amp_C
from apex.optimizers._base import Closure, CountingOptimizer
from kiln.torch._bucket_optimizer import Group
from kiln.torch._buckets import Bucket
from kiln.torch._operators import KERNELS
from kiln.torch._optimizers import MOMENTS


class FusedAdam(CountingOptimizer):
    """AdamW, or Adam without `adam_w_mode`.

    If it is `capturable`, a step can be part of a CUDA graph, and unscales or skips on the GPU for a
    `GradScaler`. With `master_weights`, the state of a 16-bit parameter also has a float32 `master`.
    """

    capturable: bool
    master_weights: bool
    param_groups_master = property(CountingOptimizer._list_masters)
    multi_tensor_adam = staticmethod(amp_C.multi_tensor_adam)
    multi_tensor_adam_capturable = staticmethod(amp_C.multi_tensor_adam_capturable)
    multi_tensor_adam_capturable_master = staticmethod(amp_C.multi_tensor_adam_capturable_master)

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        bias_correction: bool = True,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        adam_w_mode: bool = True,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        set_grad_none: bool = True,
        capturable: bool = False,
        master_weights: bool = False,
    ) -> None:
        super().__init__(
            params,
            {
                "lr": lr,
                "bias_correction": bias_correction,
                "betas": betas,
                "eps": eps,
                "weight_decay": weight_decay,
            },
            amsgrad,
            adam_w_mode=int(adam_w_mode),
            set_grad_none=set_grad_none,
            capturable=capturable,
            master_weights=master_weights,
            _step_supports_amp_scaling=capturable,
        )

    def step(
        self,
        closure: Closure = None,
        grads: None = None,
        output_params: None = None,
        scale: None = None,
        grad_norms: None = None,
        *scaler: Any,
        **named_scaler: Any,
    ) -> Any:
        """Also takes a `grad_scaler`. Naming it would select the scaler's deprecated protocol."""
        if any(it is not None for it in (grads, output_params, scale, grad_norms)):
            raise RuntimeError(
                "FusedAdam.step() reads only each parameter's grad. Use apex.contrib.optimizers.FusedAdam"
            )
        return self._step_with(closure, *scaler, **named_scaler)

    def _lists(self, group: Group) -> Mapping[str, str]:
        return MOMENTS

    def _master_types(self, group: Group) -> Collection[torch.dtype]:
        return (torch.float16, torch.bfloat16) if self.master_weights else ()

    def _update(self, bucket: Bucket, group: Group, **arguments: Any) -> None:
        # As after a scaler's own step, programs find unscaled gradients.
        unscaled = None if arguments["loss_scale"] is None else arguments["grads"]
        KERNELS.adam(**arguments, **self._moment_settings(bucket, group), unscaled_grads=unscaled)

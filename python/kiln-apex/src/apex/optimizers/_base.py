"""Unlike kiln's optimizers, Apex's round to nearest, and count the steps in their groups."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.amp.grad_scaler import GradScaler, OptState
from torch.optim.optimizer import ParamsT

from _kiln_apex import devices
from kiln.torch._bucket_optimizer import BucketOptimizer, Group, setting
from kiln.torch._buckets import Bucket

Closure = Callable[[], float] | None


class FusedOptimizer(BucketOptimizer):
    """`attributes` has the settings that Apex keeps on the optimizer itself, and not in its groups.

    `set_grad_none` is one of them, and makes no difference: since PyTorch 2, Apex frees the gradients anyway.
    """

    _step_supports_amp_scaling = False
    _spoils_graphs = False  # Apex writes through `.data`, and old training loops depend on that.
    _numbers: ClassVar[Mapping[str, torch.dtype]] = {}

    def __init__(self, params: ParamsT, defaults: Group, amsgrad: bool = False, **attributes: Any) -> None:
        if amsgrad:
            raise RuntimeError(f"{type(self).__name__} has no AMSGrad. Use torch.optim.Adam for that")
        vars(self).update(attributes, _attributes=list(attributes))
        super().__init__(params, defaults)

    @cached_property
    def _dummy_overflow_buf(self) -> Tensor:
        """Is for a subclass that calls the functions of `amp_C` itself, which are attributes too."""
        return torch.zeros(1, dtype=torch.int32, device=devices.current_gpu())

    def _shared_arguments(self, group: Group) -> dict[str, Any]:
        return {"round_to_nearest": True}

    def state_dict(self) -> dict[str, Any]:
        """Leaves out the numbers that kiln keeps for each parameter, and Apex does not."""
        saved = super().state_dict()
        states = saved["state"].items()
        saved["state"] = {
            key: {name: it for name, it in state.items() if name not in self._numbers}
            for key, state in states
        }
        return saved

    def __getstate__(self) -> dict[str, Any]:
        names = "_attributes", *vars(self)["_attributes"]
        return super().__getstate__() | {it: getattr(self, it) for it in names}


class CountingOptimizer(FusedOptimizer):
    """Counts the steps in each group. One that supports a `GradScaler` has its `step` and `lr` on the GPU."""

    adam_w_mode: int

    def __init__(self, params: ParamsT, defaults: Group, amsgrad: bool, **attributes: Any) -> None:
        super().__init__(params, defaults, amsgrad, **attributes)
        for group in self.param_groups:
            self._place_settings(group)

    def __setstate__(self, members: dict[str, Any]) -> None:
        """A program that fell back on PyTorch's Adam without Apex has saved a step for each parameter."""
        super().__setstate__(members)
        for group in filter(lambda it: "step" not in it, self.param_groups):
            states = [self.state.get(it, {}) for it in group["params"]]
            if steps := [int(it.pop("step")) for it in states if "step" in it]:
                group["step"] = max(steps)

    def _place_settings(self, group: Group) -> None:
        """A graph reads tensors anew at each replay. A scheduler may have left a number."""
        for key, dtype in (("lr", torch.float32), ("step", torch.int32)):
            if self._step_supports_amp_scaling and group["params"] and key in group:
                group[key] = torch.as_tensor(group[key], dtype=dtype, device=group["params"][0].device)

    def _begin_step(self, skip: Tensor | None) -> None:
        for group in filter(lambda it: it["params"], self.param_groups):
            if not self._step_supports_amp_scaling:
                group["step"] = int(group.get("step", 0)) + 1
            else:
                group.setdefault("step", [0])
                self._place_settings(group)
                group["step"] += 1 if skip is None else 1 - skip.to(group["step"].device)

    def _moment_settings(self, bucket: Bucket, group: Group) -> dict[str, Any]:
        device, step = bucket.placement.device, group["step"]
        beta1, beta2 = (setting(it, device) for it in group["betas"])
        settings = {"beta1": beta1, "beta2": beta2, "eps": group["eps"], "decoupled": self.adam_w_mode}
        settings["step"] = step.to(device) if isinstance(step, Tensor) else step
        return settings | {"bias_correction": float(bool(group["bias_correction"]))}

    def _step_with(self, closure: Closure, grad_scaler: GradScaler | None = None) -> Any:
        """A scaler passes itself only to a `step` that names it, and otherwise sets two attributes."""
        if grad_scaler is None or not grad_scaler.is_enabled() or not self._step_supports_amp_scaling:
            return BucketOptimizer.step(self, closure)

        state = grad_scaler._per_optimizer_states[id(self)]
        is_scaled = state["stage"] is OptState.READY
        found = grad_scaler._check_inf_per_device(self) if is_scaled else state["found_inf_per_device"]
        scale = grad_scaler._get_scale_async()
        self.found_inf, self.grad_scale = (
            sum(it.to(scale) for it in found.values()),
            scale if is_scaled else None,
        )
        try:
            return BucketOptimizer.step(self, closure)
        finally:
            del self.found_inf, self.grad_scale

    def _list_masters(self) -> list[dict[str, list[Tensor | None]]]:
        """Returns the masters in Apex's form. A float32 parameter is its own, and others have None."""

        def master_of(param: Tensor, group: Group) -> Tensor | None:
            if param.dtype not in self._master_types(group):
                return param.data if param.dtype == torch.float32 else None
            master: Tensor = self.state[param].setdefault("master", param.detach().float())
            return master

        return [{"params": [master_of(it, group) for it in group["params"]]} for group in self.param_groups]

"""The optimizers. Those that PyTorch has too take its arguments, and read and write its checkpoints."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from kiln._errors import ArgumentError
from kiln.torch._bucket_optimizer import Group, setting
from kiln.torch._buckets import Bucket
from kiln.torch._operators import KERNELS
from kiln.torch._optimizer import Optimizer
from kiln.torch._shards import Placement

MOMENTS = {"m": "exp_avg", "v": "exp_avg_sq"}


def _moment_settings(bucket: Bucket, group: Group) -> dict[str, Any]:
    beta1, beta2 = (setting(it, bucket.placement.device) for it in group["betas"])
    return {"beta1": beta1, "beta2": beta2, "eps": group["eps"], "decoupled": group["decoupled_weight_decay"]}


class Adam(Optimizer):
    """`torch.optim.Adam` without `amsgrad`. It also takes the keywords of `kiln.torch.Optimizer`."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        decoupled_weight_decay: bool = False,
        **shared: Any,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "amsgrad": amsgrad}
        super().__init__(params, defaults | {"decoupled_weight_decay": decoupled_weight_decay}, **shared)

    def _check(self, group: Group) -> None:
        super()._check(group)
        if group["amsgrad"]:
            raise ArgumentError(
                f"{type(self).__name__}: amsgrad is True, but only PyTorch's optimizer has it"
            )

    def _lists(self, group: Group) -> Mapping[str, str]:
        return MOMENTS

    def _update(self, bucket: Bucket, group: Group, **arguments: Any) -> None:
        KERNELS.adam(**arguments, **_moment_settings(bucket, group))


class AdamW(Adam):
    """`torch.optim.AdamW` without `amsgrad`. It also takes the keywords of `kiln.torch.Optimizer`."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        **shared: Any,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, decoupled_weight_decay=True, **shared)

    def __setstate__(self, members: dict[str, Any]) -> None:
        """As in PyTorch, the decay stays decoupled after loading a checkpoint of Adam."""
        super().__setstate__(members)
        for group in self.param_groups:
            group["decoupled_weight_decay"] = True


class SGD(Optimizer):
    """`torch.optim.SGD`. It also takes the keywords of `kiln.torch.Optimizer`."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        **shared: Any,
    ) -> None:
        defaults = {"lr": lr, "momentum": momentum, "dampening": dampening, "weight_decay": weight_decay}
        super().__init__(params, defaults | {"nesterov": nesterov}, **shared)

    def _check(self, group: Group) -> None:
        super()._check(group)
        if group["nesterov"] and (not group["momentum"] or group["dampening"]):
            raise ArgumentError("SGD: nesterov needs momentum, and no dampening")

    def _lists(self, group: Group) -> Mapping[str, str]:
        return {"m": "momentum_buffer"} if group["momentum"] else {}

    def _update(self, bucket: Bucket, group: Group, **arguments: Any) -> None:
        dampening = group["dampening"] if group["momentum"] else 0
        KERNELS.sgd(**arguments, momentum=group["momentum"], dampening=dampening, nesterov=group["nesterov"])


class Adagrad(Optimizer):
    """`torch.optim.Adagrad`. It also takes the keywords of `kiln.torch.Optimizer`."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        **shared: Any,
    ) -> None:
        defaults = {"lr": lr, "lr_decay": lr_decay, "weight_decay": weight_decay, "eps": eps}
        super().__init__(
            params, defaults | {"initial_accumulator_value": initial_accumulator_value}, **shared
        )

    def _lists(self, group: Group) -> Mapping[str, str]:
        return {"v": "sum"}

    def _first_value(self, group: Group) -> float:
        return float(group["initial_accumulator_value"])

    def _update(self, bucket: Bucket, group: Group, **arguments: Any) -> None:
        if group["lr_decay"]:
            arguments["lr"] = arguments["lr"] / (1 + bucket.numbers["step"].float() * group["lr_decay"])
        KERNELS.adagrad(**arguments, eps=group["eps"])


class NovoGrad(Optimizer):
    """NovoGrad, whose second moment is one norm for each tensor. It takes the keywords of `Optimizer`."""

    _numbers: ClassVar[Mapping[str, torch.dtype]] = {"step": torch.int32, "grad_norm": torch.float32}
    _needs_tensor_norms = True

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        *,
        decoupled_weight_decay: bool = True,
        bias_correction: bool = True,
        grad_averaging: bool = True,
        **shared: Any,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        defaults |= {"decoupled_weight_decay": decoupled_weight_decay, "bias_correction": bias_correction}
        super().__init__(params, defaults | {"grad_averaging": grad_averaging}, **shared)

    def _lists(self, group: Group) -> Mapping[str, str]:
        return {"m": "exp_avg"}

    def _check_parameter(self, place: str, param: Tensor, group: Group) -> None:
        super()._check_parameter(place, param, group)
        if Placement.of(param).groups:
            raise ArgumentError(f"NovoGrad: {place} is split among ranks, but its kernel needs whole tensors")

    def _update(self, bucket: Bucket, group: Group, **arguments: Any) -> None:
        KERNELS.novograd(
            **arguments,
            **_moment_settings(bucket, group),
            norms=bucket.numbers["grad_norm"],
            bias_correction=float(group["bias_correction"]),
            grad_averaging=group["grad_averaging"],
        )


class LAMB(Optimizer):
    """LAMB, which scales each tensor's update to the tensor's norm. It takes the keywords of `Optimizer`.

    That scaling is left out where there is no weight decay, unless `always_adapt` is set.
    """

    _needs_tensor_norms = True

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 1e-2,
        *,
        decoupled_weight_decay: bool = True,
        bias_correction: bool = True,
        grad_averaging: bool = True,
        always_adapt: bool = False,
        max_grad_norm: float = 1.0,
        **shared: Any,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        defaults |= {"decoupled_weight_decay": decoupled_weight_decay, "bias_correction": bias_correction}
        defaults |= {"grad_averaging": grad_averaging, "always_adapt": always_adapt}
        super().__init__(params, defaults, max_grad_norm=max_grad_norm, **shared)

    def _lists(self, group: Group) -> Mapping[str, str]:
        return MOMENTS

    def _update(self, bucket: Bucket, group: Group, **arguments: Any) -> None:
        arguments |= _moment_settings(bucket, group) | {
            key: group[key] for key in ("grad_averaging", "always_adapt")
        }
        arguments["bias_correction"] = float(group["bias_correction"])
        run_lamb(bucket, arguments)


def run_lamb(bucket: Bucket, arguments: dict[str, Any]) -> None:
    """Takes the arguments of the operation `lamb`, and also steps parameters that are split among ranks."""
    if not bucket.placement.groups:
        KERNELS.lamb(**arguments)
        return

    # The ranks add up their parts of each tensor's norms between the two stages.
    updates = [None if it is None else torch.empty_like(it, dtype=torch.float32) for it in bucket.grads]
    norms = torch.zeros((2, len(updates)), dtype=torch.float32, device=bucket.placement.device)
    KERNELS.lamb_updates(**arguments, updates=updates, param_norms=norms[0], update_norms=norms[1])
    norms = bucket.placement.whole_norms(norms)
    shared = {
        key: arguments.get(key)
        for key in ("params", "masters", "lr", "weight_decay", "always_adapt", "skip", "round_to_nearest")
    }
    KERNELS.lamb_apply(updates=updates, param_norms=norms[0], update_norms=norms[1], **shared)

"""Apex's operations on lists of tensors. None of them needs its `chunk_size`.

As in Apex, 16-bit results are rounded to nearest. Only some of the optimizers obey `noop_flag`.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kiln.torch._bucket_optimizer import setting
from kiln.torch._operators import NATIVE

Lists = Sequence[Sequence[Tensor]]
Norms = tuple[Tensor, Tensor]


def _named(lists: Lists, names: str) -> dict[str, Any]:
    """Gives each list its name. With one list more, that is a copy of the parameters in another type."""
    keys = names.split()
    if "params" in keys and len(lists) == len(keys) + 1:
        keys = [*("masters" if it == "params" else it for it in keys), "params"]
    if len(lists) != len(keys):
        raise ValueError(f"tensor_lists has {len(lists)} lists, but must have {len(keys)}: {names}")
    return dict(zip(keys, lists, strict=True))


def _measure(operation: Any, noop_flag: Tensor, per_tensor: bool | None, **arguments: Any) -> Norms:
    make = noop_flag.new_zeros if "skip" in arguments else noop_flag.new_empty
    total, each = (make(it, dtype=torch.float32) for it in (1, len(arguments["x"]) if per_tensor else 0))
    operation(**arguments, total_norm=total, norms=each if per_tensor else None, overflow=noop_flag)
    return total, each


def multi_tensor_scale(
    chunk_size: int, noop_flag: Tensor, tensor_lists: Lists, scale: float | Tensor
) -> None:
    NATIVE.scale(**_named(tensor_lists, "x y"), scale=setting(scale, noop_flag.device), overflow=noop_flag)


def multi_tensor_axpby(
    chunk_size: int, noop_flag: Tensor, tensor_lists: Lists, a: float, b: float, arg_to_check: int
) -> None:
    checks = {"check_x": arg_to_check in (-1, 0), "check_y": arg_to_check in (-1, 1)}
    NATIVE.axpby(**_named(tensor_lists, "x y z"), a=float(a), b=float(b), **checks, overflow=noop_flag)


def multi_tensor_l2norm(
    chunk_size: int, noop_flag: Tensor, tensor_lists: Lists, per_tensor: bool | None = None
) -> Norms:
    return _measure(NATIVE.list_norm, noop_flag, per_tensor, x=tensor_lists[0])


def multi_tensor_l2norm_mp(
    chunk_size: int, noop_flag: Tensor, tensor_lists: Lists, per_tensor: bool | None = None
) -> Norms:
    return _measure(NATIVE.list_norm, noop_flag, per_tensor, x=tensor_lists[0], skip=noop_flag)


def multi_tensor_unscale_l2norm(
    chunk_size: int, noop_flag: Tensor, tensor_lists: Lists, inv_scale: Tensor, per_tensor: bool | None = None
) -> Norms:
    return _measure(NATIVE.list_norm, noop_flag, per_tensor, x=tensor_lists[0], scale=inv_scale)


def multi_tensor_l2norm_scale(
    chunk_size: int, noop_flag: Tensor, tensor_lists: Lists, scale: float, per_tensor: bool | None = None
) -> Norms:
    return _measure(NATIVE.scale, noop_flag, per_tensor, **_named(tensor_lists, "x y"), scale=float(scale))


def update_scale_hysteresis(
    current_scale: Tensor,
    growth_tracker: Tensor,
    hysteresis_tracker: Tensor,
    found_inf: Tensor,
    growth_factor: float,
    backoff_factor: float,
    growth_interval: int,
    hysteresis: int,
) -> Tensor:
    NATIVE.update_loss_scale(
        scale=current_scale,
        good_steps=growth_tracker,
        credit=hysteresis_tracker,
        growth=growth_factor,
        backoff=backoff_factor,
        interval=growth_interval,
        hysteresis=hysteresis,
        overflow=found_inf.ne(0).int(),
    )
    return current_scale


def _step(operation: Any, tensor_lists: Lists, names: str, lr: float | Tensor, **arguments: Any) -> None:
    lists = _named(tensor_lists, names)
    operation(**lists | arguments, lr=setting(lr, lists["params"][0].device), round_to_nearest=True)


def _moments(
    beta1: float, beta2: float, eps: float, step: int | Tensor, corrects: int, decay: float, mode: int
) -> dict[str, Any]:
    settings = {"beta1": beta1, "beta2": beta2, "eps": eps, "step": step, "weight_decay": decay}
    return settings | {"bias_correction": float(corrects == 1), "decoupled": mode == 1}


def multi_tensor_adam(
    chunk_size: int,
    noop_flag: Tensor,
    tensor_lists: Lists,
    lr: float,
    beta1: float,
    beta2: float,
    epsilon: float,
    step: int,
    mode: int,
    bias_correction: int,
    weight_decay: float,
) -> None:
    moments = _moments(beta1, beta2, epsilon, int(step), bias_correction, weight_decay, mode)
    _step(NATIVE.adam, tensor_lists, "grads params m v", lr, **moments)


def multi_tensor_adam_capturable(
    chunk_size: int,
    noop_flag: Tensor,
    tensor_lists: Lists,
    lr: Tensor,
    beta1: float,
    beta2: float,
    epsilon: float,
    step: Tensor,
    mode: int,
    bias_correction: int,
    weight_decay: float,
    inv_scale: Tensor,
) -> None:
    """Also unscales the gradients in place. A fifth list has the masters."""
    names = "grads params m v masters" if len(tensor_lists) == 5 else "grads params m v"
    moments = _moments(beta1, beta2, epsilon, step, bias_correction, weight_decay, mode)
    scaling = {"scale": inv_scale, "unscaled_grads": tensor_lists[0], "skip": noop_flag}
    _step(NATIVE.adam, tensor_lists, names, lr, **moments, **scaling)


multi_tensor_adam_capturable_master = multi_tensor_adam_capturable


def multi_tensor_sgd(
    chunk_size: int,
    noop_flag: Tensor,
    tensor_lists: Lists,
    wd: float,
    momentum: float,
    dampening: float,
    lr: float,
    nesterov: bool,
    first_run: bool,
    wd_after_momentum: bool,
    scale: float,
) -> None:
    settings = (
        {"momentum": momentum, "dampening": dampening, "nesterov": nesterov} if momentum else {"m": None}
    )
    decay = {"weight_decay": wd, "decay_after_momentum": wd_after_momentum}
    scaling = {"scale": float(scale), "skip": noop_flag}
    _step(
        NATIVE.sgd,
        tensor_lists,
        "grads params m",
        lr,
        step=1 if first_run else 2,
        **settings,
        **decay,
        **scaling,
    )


def multi_tensor_adagrad(
    chunk_size: int,
    noop_flag: Tensor,
    tensor_lists: Lists,
    lr: float,
    epsilon: float,
    mode: int,
    weight_decay: float,
) -> None:
    settings = {"eps": epsilon, "decoupled": mode == 1, "weight_decay": weight_decay}
    _step(NATIVE.adagrad, tensor_lists, "grads params v", lr, **settings)


def multi_tensor_novograd(
    chunk_size: int,
    noop_flag: Tensor,
    tensor_lists: Lists,
    grad_norms: Tensor,
    lr: float,
    beta1: float,
    beta2: float,
    epsilon: float,
    step: int,
    bias_correction: int,
    weight_decay: float,
    grad_averaging: int,
    mode: int,
    norm_type: int,
) -> None:
    """The caller has given the norms their first values."""
    moments = _moments(beta1, beta2, epsilon, step, bias_correction, weight_decay, mode)
    norms = {"norms": grad_norms, "norm_kind": "max" if norm_type == 0 else "l2", "start_at_zero": True}
    _step(
        NATIVE.novograd, tensor_lists, "grads params m", lr, **moments, **norms, grad_averaging=grad_averaging
    )


def multi_tensor_lamb(
    chunk_size: int,
    noop_flag: Tensor,
    tensor_lists: Lists,
    lr: float,
    beta1: float,
    beta2: float,
    epsilon: float,
    step: int,
    bias_correction: int,
    weight_decay: float,
    grad_averaging: int,
    mode: int,
    global_grad_norm: Tensor,
    max_grad_norm: float,
    use_nvlamb: bool | None = None,
) -> None:
    moments = _moments(beta1, beta2, epsilon, step, bias_correction, weight_decay, mode)
    settings = {"grad_averaging": grad_averaging, "always_adapt": use_nvlamb}
    clipping = {"norm": global_grad_norm, "max_norm": float(max_grad_norm)}
    _step(NATIVE.lamb, tensor_lists, "grads params m v", lr, **moments, **settings, **clipping)


def multi_tensor_lamb_mp(
    chunk_size: int,
    noop_flag: Tensor,
    tensor_lists: Lists,
    lr: Tensor,
    beta1: float,
    beta2: float,
    epsilon: float,
    step: Tensor,
    bias_correction: int,
    weight_decay: float,
    grad_averaging: int,
    mode: int,
    global_grad_norm: Tensor,
    max_grad_norm: Tensor,
    use_nvlamb: bool | None,
    found_inf: Tensor,
    inv_scale: Tensor,
) -> None:
    """Both norms are those of the scaled gradients."""
    moments = _moments(beta1, beta2, epsilon, step, bias_correction, weight_decay, mode)
    settings = {"grad_averaging": grad_averaging, "always_adapt": use_nvlamb, "skip": noop_flag}
    scaling = {"scale": inv_scale, "norm": global_grad_norm, "max_norm": max_grad_norm * inv_scale}
    _step(NATIVE.lamb, tensor_lists, "grads params m v", lr, **moments, **settings, **scaling)


def multi_tensor_lamb_stage1_cuda(
    chunk_size: int,
    noop_flag: Tensor,
    tensor_lists: Lists,
    per_tensor_decay: Tensor,
    step: int,
    beta1: float,
    beta2: float,
    epsilon: float,
    global_grad_norm: Tensor,
    max_global_grad_norm: float,
) -> None:
    """`step` counts from 0."""
    settings = {"beta1": beta1, "beta2": beta2, "eps": epsilon, "weight_decay": per_tensor_decay}
    clipping = {"norm": global_grad_norm, "max_norm": float(max_global_grad_norm)}
    _step(
        NATIVE.lamb_updates,
        tensor_lists,
        "grads params m v updates",
        0,
        step=step + 1,
        **settings,
        **clipping,
    )


def multi_tensor_lamb_stage2_cuda(
    chunk_size: int,
    noop_flag: Tensor,
    tensor_lists: Lists,
    per_tensor_param_norm: Tensor,
    per_tensor_update_norm: Tensor,
    lr: float,
    weight_decay: float,
    use_nvlamb: bool | None = None,
) -> None:
    norms = {"param_norms": per_tensor_param_norm, "update_norms": per_tensor_update_norm}
    settings = {"weight_decay": weight_decay, "always_adapt": use_nvlamb}
    _step(NATIVE.lamb_apply, tensor_lists, "params updates", lr, **norms, **settings)

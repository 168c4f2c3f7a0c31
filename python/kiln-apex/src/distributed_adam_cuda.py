"""The steps of Apex's sharded Adam. `grad_scale` multiplies the gradients, and mode 1 is AdamW."""

from typing import Any

from torch import Tensor

from _kiln_apex.master_steps import TensorLists, name_lists, rows_of, step_rows
from kiln.torch._operators import KERNELS


def _settings(
    grad_scale: Tensor,
    lr: float | Tensor,
    beta1: float,
    beta2: float,
    eps: float,
    step: int | Tensor,
    mode: int,
    bias_correction: int,
    weight_decay: float,
) -> dict[str, Any]:
    """Returns kiln's settings, given the arguments with which each function of this module ends."""
    return {
        "scale": grad_scale,
        "lr": lr,
        "beta1": beta1,
        "beta2": beta2,
        "eps": eps,
        "step": step,
        "decoupled": bool(mode),
        "bias_correction": float(bias_correction),
        "weight_decay": weight_decay,
    }


def multi_tensor_fused_adam(
    chunk_size: int, noop_flag: Tensor, tensor_lists: TensorLists, *args: Any
) -> None:
    """Updates the first list, and copies it to the last. The flag is ignored."""
    step_rows(KERNELS.adam, rows_of(tensor_lists, "masters", "m", "v", "grads", "params"), **_settings(*args))


def multi_tensor_fused_adam_capturable(
    chunk_size: int, noop_flag: Tensor, tensor_lists: TensorLists, *args: Any
) -> None:
    """Takes a step with the learning rate and the step count on the GPU, unless the flag is raised."""
    rows = rows_of(tensor_lists, "masters", "m", "v", "grads", "params")
    step_rows(KERNELS.adam, rows, skip=noop_flag, **_settings(*args))


def multi_tensor_fused_adam_with_param_remainders(
    chunk_size: int, noop_flag: Tensor, tensor_lists: TensorLists, *args: Any
) -> None:
    """Updates masters that are split into bfloat16 and remainders. The new bfloat16 go to the last list."""
    lists = name_lists(tensor_lists, "old_params", "remainders", "m", "v", "grads", "params")
    KERNELS.cast(x=lists.pop("old_params"), y=lists["params"])
    KERNELS.adam(**lists, **_settings(*args))

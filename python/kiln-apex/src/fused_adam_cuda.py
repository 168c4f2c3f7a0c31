"""The steps of Apex's deprecated Adam, and its casts. Bytes stand for e5m2, and an empty tensor for none."""

from typing import Any

import torch
from torch import Tensor

from _kiln_apex.master_steps import TensorLists, as_floats, name_lists, older_adam_formula, rows_of, step_rows
from kiln.torch._operators import KERNELS

_LISTS = ("masters", "m", "v", "grads", "params")


def _settings(
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    grad_scale: float,
    step: int,
    mode: int,
    bias_correction: int,
    decay: float,
) -> dict[str, Any]:
    """Returns kiln's settings, given the arguments with which each step of this module ends."""
    return {
        "lr": float(lr),
        "beta1": beta1,
        "beta2": beta2,
        "eps": eps,
        "loss_scale": float(grad_scale),
        "step": step,
        "formula": older_adam_formula(mode),
        "bias_correction": float(bias_correction),
        "weight_decay": decay,
    }


def adam(p: Tensor, p_copy: Tensor, m: Tensor, v: Tensor, g: Tensor, *args: Any) -> None:
    step_rows(KERNELS.adam, rows_of([[p], [m], [v], [g], [p_copy]], *_LISTS), **_settings(*args))


def adam_mt(chunk_size: int, overflow_flag: Tensor, tensor_lists: TensorLists, *args: Any) -> None:
    """Takes a step of many tensors. The list of copies may be left out, and the flag is ignored."""
    names = _LISTS[:-1] if len(tensor_lists) == 4 else _LISTS
    step_rows(KERNELS.adam, rows_of(tensor_lists, *names), **_settings(*args))


def reversible_adam(p: Tensor, p_copy: Tensor, m: Tensor, v: Tensor, g: Tensor, *args: Any) -> None:
    """Leaves out each element whose gradient is not finite, and then makes `p_copy[0]` infinite."""
    rows = rows_of([[p], [m], [v], [g], [p_copy]], *_LISTS)
    step_rows(KERNELS.adam, rows, reversible=True, **_settings(*args))


def maybe_adam_undo(overflow_flag: Tensor, p: Tensor, m: Tensor, v: Tensor, g: Tensor, *args: Any) -> None:
    """Takes back the reversible step that had these arguments, if the flag is raised or empty."""
    rows = rows_of([[p], [m], [v], [g]], *_LISTS[:-1])
    flag = overflow_flag if overflow_flag.numel() else None
    step_rows(KERNELS.adam_undo, rows, reversible=True, overflow=flag, **_settings(*args))


def strided_check_finite(
    overflow_flag: Tensor, p_copy: Tensor, stride: int, clear_overflow_first: int
) -> None:
    clear = bool(clear_overflow_first)
    KERNELS.check_finite(x=[as_floats(p_copy)], stride=stride, clear=clear, overflow=overflow_flag)


def maybe_cast(overflow_flag: Tensor, p_in: Tensor, p_out: Tensor) -> None:
    maybe_cast_mt(0, overflow_flag, [[p_in], [p_out]])


def maybe_cast_mt(chunk_size: int, overflow_flag: Tensor, tensor_lists: TensorLists) -> None:
    """Converts the first list into the second, unless the flag is raised."""
    lists = name_lists(tensor_lists, "x", "y")
    flag = overflow_flag if overflow_flag.numel() else None
    if any(it.dtype != torch.uint8 for tensors in tensor_lists for it in tensors):
        KERNELS.cast(**lists, skip=flag)
        return

    # Apex copies data of any type as bytes, so those that look like NaN in e5m2 must keep their bits.
    is_wanted = None if flag is None else flag.view(()) == 0
    for source, target in zip(*tensor_lists, strict=True):
        source = source.reshape(target.shape)
        target.copy_(source if is_wanted is None else torch.where(is_wanted, source, target))

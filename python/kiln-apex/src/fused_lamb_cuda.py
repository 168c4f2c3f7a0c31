"""The step of Apex's deprecated LAMB."""

import torch
from torch import Tensor

from _kiln_apex.master_steps import TensorLists, rows_of, step_rows
from kiln.torch._operators import KERNELS


def lamb(
    chunk_size: int,
    noop_flag: Tensor,
    tensor_lists: TensorLists,
    lr: float,
    beta1: float,
    beta2: float,
    epsilon: float,
    step: int,
    bias_correction: int,
    weight_decay: float,
    grad_averaging: int,
    mode: int,
    global_grad_norm: float,
    max_grad_norm: float,
) -> None:
    """Takes a step and keeps the gradients. The flag is ignored, and a `max_grad_norm` of 0 clips nothing."""
    step_rows(
        KERNELS.lamb,
        rows_of(tensor_lists, "grads", "masters", "m", "v"),
        lr=lr,
        beta1=beta1,
        beta2=beta2,
        eps=epsilon,
        step=step,
        bias_correction=float(bias_correction),
        weight_decay=weight_decay,
        grad_averaging=bool(grad_averaging),
        decoupled=bool(mode),
        norm=noop_flag.new_full((1,), float(global_grad_norm), dtype=torch.float32),
        max_norm=max_grad_norm,
        clip_eps=0.0,
    )

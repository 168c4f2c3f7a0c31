"""The two stages of Apex's sharded LAMB. Both do nothing while `noop_flag` is raised."""

from torch import Tensor

from _kiln_apex.master_steps import TensorLists, name_lists
from kiln.torch._operators import KERNELS


def multi_tensor_lamb_compute_update_term(
    chunk_size: int,
    noop_flag: Tensor,
    tensor_lists: TensorLists,
    per_tensor_beta1: Tensor,
    per_tensor_beta2: Tensor,
    per_tensor_beta3: Tensor,
    per_tensor_bias_correction: Tensor,
    step: Tensor,
    per_tensor_epsilon: Tensor,
    mode: int,
    per_tensor_decay: Tensor,
    global_scale: Tensor,
    global_grad_norm: Tensor,
    max_grad_norm: float,
) -> None:
    """Advances the moments and writes the updates. As in Apex, beta3 is 1 - beta1 whatever is passed."""
    KERNELS.lamb_updates(
        **name_lists(tensor_lists, "grads", "params", "m", "v", "updates"),
        beta1=per_tensor_beta1,
        beta2=per_tensor_beta2,
        bias_correction=per_tensor_bias_correction.float(),
        step=step,
        eps=per_tensor_epsilon,
        decoupled=bool(mode),
        weight_decay=per_tensor_decay,
        loss_scale=global_scale,
        norm=global_grad_norm.view(1),
        max_norm=max_grad_norm,
        clip_eps=1e-6,
        skip=noop_flag,
    )


def multi_tensor_lamb_update_weights(
    chunk_size: int,
    noop_flag: Tensor,
    tensor_lists: TensorLists,
    per_tensor_param_norm: Tensor,
    per_tensor_update_norm: Tensor,
    update_norm_offset: Tensor,
    learning_rate: Tensor,
    per_tensor_decay: Tensor,
    global_grad_norm: Tensor,
    use_nvlamb: bool,
) -> None:
    """Applies the updates to the second list, and copies that to the third, where bytes stand for e5m2."""
    KERNELS.lamb_apply(
        **name_lists(tensor_lists, "updates", "masters", "params"),
        param_norms=per_tensor_param_norm,
        update_norms=per_tensor_update_norm,
        update_norm_indices=update_norm_offset,
        lr=learning_rate,
        weight_decay=per_tensor_decay,
        always_adapt=bool(use_nvlamb),
        skip=noop_flag,
    )

"""Cross entropy with label smoothing. Callers mask their own padding, so a negative label gives 0."""

import torch
from torch import Tensor

from kiln.torch._operators import NATIVE
from kiln.torch._tensors import dense_like


def forward(input: Tensor, labels: Tensor, smoothing: float, half_to_float: bool) -> list[Tensor]:
    loss = input.new_empty(input.shape[:-1], dtype=torch.float32)
    logsumexp = torch.empty_like(loss)
    NATIVE.cross_entropy(
        logits=input,
        labels=labels.clamp(min=-1),
        ignore_label=-1,
        loss=loss,
        logsumexp=logsumexp,
        smoothing=smoothing,
    )
    return [loss, logsumexp]


def backward(
    grad_loss: Tensor, logits: Tensor, max_log_sum_exp: Tensor, labels: Tensor, smoothing: float
) -> Tensor:
    dlogits = dense_like(logits)
    NATIVE.cross_entropy_backward(
        logits=logits,
        labels=labels.clamp(min=-1),
        ignore_label=-1,
        logsumexp=max_log_sum_exp,
        dloss=grad_loss.float(),
        dlogits=dlogits,
        smoothing=smoothing,
    )
    return dlogits

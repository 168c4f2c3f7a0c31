"""The sigmoid focal loss, divided by the number of positives."""

import torch
from torch import Tensor

from kiln.torch._operators import NATIVE
from kiln.torch._tensors import dense_like


def _divisor(positives: Tensor) -> Tensor:
    return positives.reshape(()).where(positives.reshape(()) != 0, 1)


def forward(
    cls_output: Tensor,
    cls_targets_at_level: Tensor,
    num_positives_sum: Tensor,
    num_real_classes: int,
    alpha: float,
    gamma: float,
    smoothing_factor: float,
) -> list[Tensor]:
    """Returns the loss, and its gradient before the division, which might underflow in float16."""
    loss, gradient = cls_output.new_empty((), dtype=torch.float32), dense_like(cls_output)
    settings = {"classes": num_real_classes, "alpha": alpha, "gamma": gamma, "smoothing": smoothing_factor}
    NATIVE.focal_loss(
        logits=cls_output,
        labels=cls_targets_at_level,
        count=loss.new_ones(1),
        loss=loss,
        dlogits=gradient,
        **settings,
    )
    return [loss / _divisor(num_positives_sum), gradient]


def backward(grad_output: Tensor, partial_grad: Tensor, num_positives_sum: Tensor) -> Tensor:
    gradient = torch.empty_like(partial_grad)
    NATIVE.scale(x=[partial_grad], y=[gradient], scale=grad_output.float() / _divisor(num_positives_sum))
    return gradient

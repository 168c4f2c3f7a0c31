"""The function `focal_loss`."""

from torch import Tensor

import kiln.torch
from _kiln_apex.functions import function_class


def focal_loss(
    cls_output: Tensor,
    cls_targets_at_level: Tensor,
    num_positive_sum: Tensor,
    num_real_classes: int,
    alpha: float,
    gamma: float,
    label_smoothing: float = 0.0,
) -> Tensor:
    """Returns the sum of the losses, divided by the number of positives. A target of -2 is ignored."""
    return kiln.torch.focal_loss(
        cls_output,
        cls_targets_at_level,
        num_positive_sum.detach(),
        alpha=alpha,
        gamma=gamma,
        label_smoothing=label_smoothing,
        classes=num_real_classes,
    )


FocalLoss = function_class(focal_loss)

"""`SoftmaxCrossEntropyLoss.apply`."""

from torch import Tensor

from _kiln_apex.functions import function_class
from kiln.torch import cross_entropy


def _losses(
    logits: Tensor, labels: Tensor, smoothing: float = 0.0, padding_idx: int = 0, half_to_float: bool = False
) -> Tensor:
    """Returns the loss of each row, which is 0 for padding. It is float32, whatever `half_to_float` is."""
    return cross_entropy(
        logits, labels, ignore_index=padding_idx, reduction="none", label_smoothing=smoothing
    )


SoftmaxCrossEntropyLoss = function_class(_losses)

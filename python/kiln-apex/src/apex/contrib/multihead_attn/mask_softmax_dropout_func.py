"""`fast_mask_softmax_dropout_func`."""

from torch import Tensor

from _kiln_apex.attention import by_sample, mask_of
from _kiln_apex.functions import function_class
from kiln.torch import softmax


def fast_mask_softmax_dropout_func(
    is_training: bool,
    heads: int,
    inputs: Tensor,
    pad_mask: Tensor | None,
    mask_additive: bool,
    dropout_prob: float,
) -> Tensor:
    """Takes scores of [batch * heads, queries, keys], and a mask of [batch, keys]."""
    mask = mask_of(pad_mask, False, mask_additive, inputs.dtype)
    dropout = dropout_prob if is_training else 0.0
    return softmax(by_sample(inputs, heads), -1, inputs.dtype, mask=mask, dropout=dropout).flatten(0, 1)


MaskSoftmaxDropout = function_class(fast_mask_softmax_dropout_func)

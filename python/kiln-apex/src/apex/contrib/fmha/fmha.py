"""`FMHAFun.apply`, and the module that calls it."""

from typing import Any

from torch import Tensor, nn

from _kiln_apex.functions import function_class
from kiln.torch import attention


def _attend(
    qkv: Tensor,
    cu_seqlens: Tensor,
    p_dropout: float,
    max_s: int,
    is_training: bool,
    zero_tensors: bool = False,
) -> Tensor:
    """Takes [tokens, 3, heads, head size]. Sequences have any length, and rows past the last are zeros."""
    return attention(*qkv.unbind(1), query_offsets=cu_seqlens, dropout=p_dropout if is_training else 0.0)


FMHAFun = function_class(_attend)


class FMHA(nn.Module):
    """Takes its sizes from the configuration of a BERT."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.hidden_size, self.h = config.hidden_size, config.num_attention_heads
        self.p_dropout = config.attention_probs_dropout_prob
        self.d, rest = divmod(self.hidden_size, self.h)
        if rest:
            raise ValueError(f"hidden_size is {self.hidden_size}, which {self.h} heads do not divide")

    def forward(
        self,
        qkv: Tensor,
        cu_seqlens: Tensor,
        max_s: int,
        is_training: bool = True,
        zero_tensors: bool = False,
    ) -> Tensor:
        heads = qkv.reshape(-1, 3, self.h, self.d)
        return _attend(heads, cu_seqlens, self.p_dropout, max_s, is_training).flatten(1)

"""What the self-attention block and the encoder-decoder block share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

import kiln.torch
from _kiln_apex import devices
from _kiln_apex.attention import mask_of, qkv_of
from apex.normalization import FusedLayerNorm


def project(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Apex's default implementation also runs on the CPU and in float64, which are left to PyTorch."""
    return (kiln.torch.linear if devices.suits_kernels(x) else functional.linear)(x, weight, bias)


class Block(nn.Module):
    """Apex's two implementations differ here only in the names of the norm's parameters."""

    out_proj_weight: nn.Parameter
    out_proj_bias: nn.Parameter | None
    mask_additive = False

    def __init__(
        self, embed_dim: int, num_heads: int, dropout: float, bias: bool, include_norm_add: bool, impl: str
    ) -> None:
        super().__init__()
        if impl not in ("fast", "default"):
            raise ValueError(f"impl is {impl!r}, but must be 'fast' or 'default'")
        if embed_dim % num_heads:
            raise ValueError(f"embed_dim is {embed_dim}, which {num_heads} heads do not divide")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.dropout, self.bias, self.include_norm_add, self.impl = dropout, bias, include_norm_add, impl
        self.scaling = self.head_dim**-0.5

    def add_parameters(self, weights: dict[str, int], biases: Sequence[str]) -> None:
        """Takes the input weights with their rows in units of `embed_dim`, and the names of their biases."""
        rows = [self.embed_dim * it for it in (*weights.values(), 1)]
        for name, count in zip((*weights, "out_proj_weight"), rows, strict=True):
            self.register_parameter(name, nn.Parameter(torch.empty(count, self.embed_dim)))
        for name, count in zip((*biases, "out_proj_bias"), rows, strict=True):
            self.register_parameter(name, nn.Parameter(torch.empty(count)) if self.bias else None)

        if self.include_norm_add:
            is_fast = self.impl == "fast"
            self.lyr_nrm_gamma_weights = nn.Parameter(torch.empty(self.embed_dim)) if is_fast else None
            self.lyr_nrm_beta_weights = nn.Parameter(torch.empty(self.embed_dim)) if is_fast else None
            self.lyr_nrm = None if is_fast else FusedLayerNorm(self.embed_dim)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws each weight as if it were the square matrices that it is made of."""
        for name, parameter in self.named_parameters():
            if parameter.dim() == 2:
                nn.init.xavier_uniform_(parameter, gain=((len(parameter) / self.embed_dim + 1) / 2) ** 0.5)
            else:
                nn.init.constant_(parameter, float(name in ("lyr_nrm_gamma_weights", "lyr_nrm.weight")))

    def projections(self, query: Tensor, key: Tensor) -> list[Tensor]:
        raise NotImplementedError

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = False,
        attn_mask: Tensor | None = None,
        is_training: bool = True,
    ) -> tuple[Tensor, None]:
        """Returns the result and None. As in Apex, `value` is not used, and `is_training` decides on dropout.

        Args:
            key_padding_mask: [batch, keys], which is 1 for a hidden key, or is added.
            attn_mask: [queries, keys], which is 1 for a hidden key.
        """
        if key_padding_mask is not None and attn_mask is not None:
            raise ValueError("key_padding_mask and attn_mask are both given, but at most one may be")
        q, k, v = qkv_of(self.projections(self._normed(query), key), self.num_heads)
        given = key_padding_mask if attn_mask is None else attn_mask
        mask = mask_of(given, attn_mask is not None, self.mask_additive, q.dtype)
        visible = ~mask if mask is not None and mask.dtype == torch.bool else mask

        dropout = self.dropout if is_training else 0.0
        context = kiln.torch.scaled_dot_product_attention(q, k, v, visible, dropout, scale=self.scaling)
        y = project(context.permute(2, 0, 1, 3).flatten(2), self.out_proj_weight, self.out_proj_bias)
        return query + functional.dropout(y, dropout) if self.include_norm_add else y, None

    def _normed(self, x: Tensor) -> Tensor:
        if not self.include_norm_add:
            return x
        if self.lyr_nrm is None:
            return kiln.torch.layer_norm(
                x, [self.embed_dim], self.lyr_nrm_gamma_weights, self.lyr_nrm_beta_weights
            )
        normed: Tensor = self.lyr_nrm(x)
        return normed

"""`SelfMultiheadAttn`."""

import torch
from torch import Tensor

from apex.contrib.multihead_attn._block import Block, project


class SelfMultiheadAttn(Block):
    """Attends from a sequence to itself. The rows of `in_proj_weight` are [heads, 3, head size]."""

    in_proj_weight: Tensor
    in_proj_bias: Tensor | None

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = False,
        include_norm_add: bool = False,
        impl: str = "fast",
        separate_qkv_params: bool = False,
        mask_additive: bool = False,
    ) -> None:
        super().__init__(embed_dim, num_heads, dropout, bias, include_norm_add, impl)
        self.separate_qkv_params, self.mask_additive = separate_qkv_params, mask_additive
        if separate_qkv_params:
            self.add_parameters({"q_weight": 1, "k_weight": 1, "v_weight": 1}, ["q_bias", "k_bias", "v_bias"])
        else:
            self.add_parameters({"in_proj_weight": 3}, ["in_proj_bias"])

    def projections(self, query: Tensor, key: Tensor) -> list[Tensor]:
        if not self.separate_qkv_params:
            return [project(query, self.in_proj_weight, self.in_proj_bias)]
        return [project(query, self._joined("weight"), self._joined("bias") if self.bias else None)]

    def _joined(self, kind: str) -> Tensor:
        parts = [getattr(self, f"{it}_{kind}").unflatten(0, (self.num_heads, -1)) for it in "qkv"]
        return torch.stack(parts, 1).flatten(0, 2)

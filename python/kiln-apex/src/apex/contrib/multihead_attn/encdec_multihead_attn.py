"""`EncdecMultiheadAttn`."""

from torch import Tensor

from apex.contrib.multihead_attn._block import Block, project


class EncdecMultiheadAttn(Block):
    """Attends from `query` to `key`. The rows of `in_proj_weight_kv` are [heads, 2, head size]."""

    in_proj_weight_q: Tensor
    in_proj_weight_kv: Tensor
    in_proj_bias_q: Tensor | None
    in_proj_bias_kv: Tensor | None

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = False,
        include_norm_add: bool = False,
        impl: str = "fast",
    ) -> None:
        super().__init__(embed_dim, num_heads, dropout, bias, include_norm_add, impl)
        self.add_parameters(
            {"in_proj_weight_q": 1, "in_proj_weight_kv": 2}, ["in_proj_bias_q", "in_proj_bias_kv"]
        )

    def projections(self, query: Tensor, key: Tensor) -> list[Tensor]:
        return [
            project(query, self.in_proj_weight_q, self.in_proj_bias_q),
            project(key, self.in_proj_weight_kv, self.in_proj_bias_kv),
        ]

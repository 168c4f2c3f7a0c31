"""The layouts of Apex's attention blocks, whose tensors are [time, batch, features]."""

from collections.abc import Sequence

import torch
from torch import Tensor


def heads_of(projection: Tensor, heads: int, parts: int) -> tuple[Tensor, ...]:
    """Returns a view of [batch, heads, time, head size] for each part. A head has its parts side by side."""
    return torch.unflatten(projection, 2, (heads, parts, -1)).permute(3, 1, 2, 0, 4).unbind()


def qkv_of(projections: Sequence[Tensor], heads: int) -> tuple[Tensor, ...]:
    """Takes the one projection of self-attention, or those of the queries and of the memory."""
    if len(projections) == 1:
        return heads_of(projections[0], heads, 3)
    return *heads_of(projections[0], heads, 1), *heads_of(projections[1], heads, 2)


def mask_of(mask: Tensor | None, is_of_time: bool, is_additive: bool, dtype: torch.dtype) -> Tensor | None:
    """Takes [queries, keys] or [batch, keys], and returns a mask with four axes."""
    if mask is None:
        return None
    mask = mask.to(dtype) if is_additive and not is_of_time else mask.bool()
    return mask[None, None] if is_of_time else mask[:, None, None]


def by_sample(scores: Tensor, heads: int) -> Tensor:
    """Takes [batch * heads, queries, keys]."""
    return torch.unflatten(scores, 0, (-1, heads))

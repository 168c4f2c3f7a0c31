"""Scaled dot-product attention. Its tensors are [batch, heads, length, head size], with any strides."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from kiln.torch._dense import narrowed
from kiln.torch._differentiable import Context, Kernels, Outputs, Passes, differentiable
from kiln.torch._operators import KERNELS
from kiln.torch._tensors import as_int32, is_on_gpu, is_plain, random_state_for, refuse_gradient

LARGEST_HEAD_SIZE = 256

# A program may put kiln's function in the place of this one.
_PYTORCHS = functional.scaled_dot_product_attention

_TENSOR_OPTIONS = ("mask", "key_lengths", "query_offsets", "key_offsets", "random_state")
_SETTINGS = ("scale", "causal", "window_left", "window_right", "dropout")


def _named(names: tuple[str, ...], values: Any) -> dict[str, Any]:
    return dict(zip(names, values, strict=True))


def _heads_like(tensor: Tensor) -> Tensor:
    """Returns room with the tensor's order of heads and rows, so that transposing back copies nothing."""
    if tensor.dim() == 4 and tensor.stride(1) < tensor.stride(2):
        return tensor.new_empty(tensor.transpose(1, 2).shape).transpose(1, 2)
    return tensor.new_empty(tensor.shape)


class _Attention(Passes):
    name = "attention"
    spellings = {"q": "query", "k": "key", "v": "value"}

    @staticmethod
    def forward(
        kernels: Kernels,
        saves: bool,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        mask: Tensor | None,
        key_lengths: Tensor | None,
        query_offsets: Tensor | None,
        key_offsets: Tensor | None,
        random_state: Tensor | None,
        scale: float | None,
        causal: bool,
        window_left: int | None,
        window_right: int | None,
        dropout: float,
        unordered: bool,
    ) -> Outputs:
        o = _heads_like(q)
        statistics = q.new_empty((*q.shape[:-1], 2), dtype=torch.float32) if saves else None
        tensors = _named(_TENSOR_OPTIONS, (mask, key_lengths, query_offsets, key_offsets, random_state))
        settings = _named(_SETTINGS, (scale, causal, window_left, window_right, dropout))
        kernels.attention(q=q, k=k, v=v, o=o, statistics=statistics, **tensors, **settings)
        return o, statistics

    @staticmethod
    def save(ctx: Context, inputs: tuple[Any, ...], outputs: Outputs) -> None:
        tensors = 3 + len(_TENSOR_OPTIONS)
        ctx.save_for_backward(*outputs, *inputs[:tensors])
        ctx.settings = _named((*_SETTINGS, "unordered"), inputs[tensors:])

    @staticmethod
    def backward(ctx: Context, d_o: Tensor) -> Outputs:
        saved = _named(("o", "statistics", "q", "k", "v", *_TENSOR_OPTIONS), ctx.saved_tensors)
        dq, dk, dv = (_heads_like(saved[it]) for it in "qkv")
        KERNELS.attention_backward(d_o=d_o, dq=dq, dk=dk, dv=dv, **saved, **ctx.settings)
        return dq, dk, dv, *[None] * (len(_TENSOR_OPTIONS) + len(ctx.settings))


_attention = differentiable(_Attention)


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    scale: float | None = None,
    causal: bool = False,
    window_left: int | None = None,
    window_right: int | None = None,
    mask: Tensor | None = None,
    key_lengths: Tensor | None = None,
    query_offsets: Tensor | None = None,
    key_offsets: Tensor | None = None,
    dropout: float = 0.0,
    unordered: bool = False,
) -> Tensor:
    """Returns `dropout(softmax(scale * query @ key.mT + mask)) @ value`, in float16 or bfloat16.

    The keys may have fewer heads than the queries. A query that sees no key gets zeros.

    Args:
        scale: By default 1 / sqrt(head size).
        causal: Whether query i sees only the keys up to its position, which is `i + keys - queries`.
        window_left: Hides the keys more than so far before that position.
        window_right: Hides the keys more than so far after it.
        mask: Broadcasts against [batch, heads, queries, keys]. It is True for what is hidden, or is added.
        key_lengths: The keys of each sample that are not padding.
        query_offsets: Where each sequence starts and the last ends, in tensors of [tokens, heads, head size].
        key_offsets: The same for the keys, if they differ.
        unordered: Makes the backward pass a little faster, at the cost of repeating bit for bit.
    """
    refuse_gradient("attention", "mask", mask)
    numbers = [None if it is None else as_int32(it) for it in (key_lengths, query_offsets, key_offsets)]
    o: Tensor = _attention(
        narrowed(query),
        narrowed(key),
        narrowed(value),
        narrowed(mask),
        *numbers,
        random_state_for(dropout, query),
        scale,
        causal,
        window_left,
        window_right,
        dropout,
        unordered,
    )
    return o


def _suits_kernels(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, enable_gqa: bool) -> bool:
    """Says whether `attention` can stand in for PyTorch, which also gets the calls that it should refuse."""
    if not all(is_plain(it) and is_on_gpu(it) and it.dtype == query.dtype for it in (query, key, value)):
        return False
    if query.dtype not in (torch.float16, torch.bfloat16) or not 2 <= query.dim() == key.dim() <= 4:
        return False
    if key.shape != value.shape or not 0 < query.shape[-1] == key.shape[-1] <= LARGEST_HEAD_SIZE:
        return False
    if query.shape[:-3] != key.shape[:-3] or query.numel() == 0 or key.numel() == 0:
        return False
    if query.dim() > 2 and query.shape[-3] != key.shape[-3]:
        shares_keys = key.shape[-3] == 1 or (enable_gqa and query.shape[-3] % key.shape[-3] == 0)
        if not shares_keys:
            return False
    if mask is None:
        return True
    needs_gradient = mask.requires_grad and torch.is_grad_enabled()
    has_type = is_plain(mask) and mask.dtype in (torch.bool, query.dtype)
    return has_type and 1 <= mask.dim() <= query.dim() and not needs_gradient


def _hiding(visible: Tensor) -> Tensor:
    """Inverts a mask without filling out the axes along which it was expanded."""
    return ~visible[tuple(slice(0, 1) if it == 0 else slice(None) for it in visible.stride())]


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Works like PyTorch's function of this name, and calls that for what kiln's kernels do not take."""
    # This subclass only stands for a mask, and knows PyTorch's function by its place in `functional`.
    ends_at_last_key = False
    if type(attn_mask).__name__ == "CausalBias" and not is_causal:
        ends_at_last_key = attn_mask.variant.name == "LOWER_RIGHT"  # type: ignore[union-attr]
        attn_mask, is_causal = None, True

    scale = float(scale) if isinstance(scale, Tensor) else scale
    q, k, v, mask = narrowed(query), narrowed(key), narrowed(value), narrowed(attn_mask)
    is_usual = (scale is None or 1e-30 < scale < 1e30) and not (is_causal and mask is not None)
    if not is_usual or not _suits_kernels(q, k, v, mask, enable_gqa):
        if ends_at_last_key:
            everything = query.new_ones(query.shape[-2], key.shape[-2], dtype=torch.bool)
            attn_mask, is_causal = everything.tril(key.shape[-2] - query.shape[-2]), False
        grouping: dict[str, Any] = {"enable_gqa": True} if enable_gqa else {}  # PyTorch 2.4 lacks it.
        return _PYTORCHS(query, key, value, attn_mask, dropout_p, is_causal, scale=scale, **grouping)

    if mask is not None:
        mask = _hiding(mask) if mask.dtype == torch.bool else mask
        mask = mask.expand(*mask.shape[:-1], k.shape[-2])

    # PyTorch's first query belongs to the first key, where kiln's last belongs to the last.
    right = 0 if ends_at_last_key else q.shape[-2] - k.shape[-2] if is_causal else None
    leading = (None,) * (4 - q.dim())
    if leading:
        q, k, v = q[leading], k[leading], v[leading]
    o = attention(q, k, v, scale=scale, window_right=right, mask=mask, dropout=dropout_p)
    return o[(0,) * len(leading)] if leading else o

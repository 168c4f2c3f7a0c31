"""The two passes of Apex's attention blocks, on tensors of [time, batch, features].

No scores are stored. Where Apex hands its softmax, its dropped softmax and its dropout's mask from one pass
to the other, these functions hand over the softmax's statistics, the mask and the dropout's state.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from _kiln_apex import norms
from _kiln_apex.attention import by_sample, heads_of, mask_of, qkv_of
from kiln.torch._dense import linear_as_given, matmul_accumulation
from kiln.torch._operators import NATIVE
from kiln.torch._tensors import dense_like, random_state_for

_EPS = 1e-5


def _project(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    with torch.no_grad():
        y: Tensor = linear_as_given(x, weight, bias, "none", matmul_accumulation())
    return y


def _project_backward(dy: Tensor, x: Tensor, weight: Tensor, has_bias: bool = False) -> list[Tensor]:
    """Returns the gradients of x, of the weight and, if there is one, of the bias."""
    gradients = {"dx": dense_like(x), "dweight": dense_like(weight)}
    gradients |= {"dbias": weight.new_empty(len(weight))} if has_bias else {}
    NATIVE.linear_backward(dy=dy, x=x, weight=weight, **gradients, accumulation=matmul_accumulation())
    return list(gradients.values())


def _state_for(dropout: float, like: Tensor) -> Tensor:
    """Returns a seed and an offset, or an empty tensor if nothing is dropped."""
    state = random_state_for(dropout, like)
    return like.new_empty(0, dtype=torch.int64) if state is None else state


def _dropping(state: Tensor, dropout: float) -> dict[str, Any]:
    return {"dropout": float(dropout), "random_state": state} if len(state) else {}


def _core(
    projections: Sequence[Tensor], heads: int, saved: Sequence[Tensor], dropout: float
) -> dict[str, Any]:
    """Returns the arguments that both passes of the attention have."""
    statistics, mask, state, context = saved
    q, k, v = qkv_of(projections, heads)
    (o,) = heads_of(context, heads, 1)
    masks = {"mask": mask} if mask.dim() == 4 else {}
    return {"q": q, "k": k, "v": v, "o": o, "statistics": statistics, **masks, **_dropping(state, dropout)}


def _attend(projections: Sequence[Tensor], heads: int, mask: Tensor | None, dropout: float) -> list[Tensor]:
    """Returns the statistics, the mask, the dropout's state and the attention's result."""
    first = projections[0]
    time, batch, features = first.shape
    saved = [
        first.new_empty(batch, heads, time, 2, dtype=torch.float32),
        first.new_empty(0) if mask is None else mask,
        _state_for(dropout, first),
        first.new_empty(time, batch, features // 3 if len(projections) == 1 else features),
    ]
    NATIVE.attention(**_core(projections, heads, saved, dropout))
    return saved


def _attend_backward(
    d_context: Tensor, projections: Sequence[Tensor], heads: int, saved: Sequence[Tensor], dropout: float
) -> list[Tensor]:
    """Returns the gradients of the projections."""
    gradients = [dense_like(it) for it in projections]
    dq, dk, dv = qkv_of(gradients, heads)
    (d_o,) = heads_of(d_context, heads, 1)
    NATIVE.attention_backward(d_o=d_o, dq=dq, dk=dk, dv=dv, **_core(projections, heads, saved, dropout))
    return gradients


def _drop_and_add(y: Tensor, residual: Tensor, dropout: float) -> list[Tensor]:
    """Returns what was kept, which is empty if nothing is dropped, and the sum."""
    if not dropout:
        return [y.new_empty(0, dtype=torch.bool), y + residual.detach()]
    dropped, kept = torch.native_dropout(y, dropout, True)
    return [kept, dropped + residual.detach()]


def _drop_backward(dy: Tensor, kept: Tensor, dropout: float) -> Tensor:
    if not kept.numel():
        return dy
    return dy * kept * (1 / (1 - float(dropout)) if dropout < 1 else 0)


def _norm_backward(
    d_normed: Tensor, d_sum: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, gamma: Tensor, beta: Tensor
) -> list[Any]:
    dx, *sums = norms.layer_norm_backward(d_normed, x, False, mean, rstd, 1, gamma, beta)
    return [d_sum + dx, *sums]


def _self_forward(
    is_additive: bool,
    use_mask: bool,
    use_time_mask: bool,
    is_training: bool,
    heads: int,
    inputs: Tensor,
    input_weights: Tensor,
    output_weights: Tensor,
    input_biases: Tensor | None,
    output_biases: Tensor | None,
    pad_mask: Tensor,
    dropout_prob: float,
) -> list[Tensor]:
    qkv = _project(inputs, input_weights, input_biases)
    mask = mask_of(pad_mask if use_mask else None, use_time_mask, is_additive, qkv.dtype)
    saved = _attend([qkv], heads, mask, dropout_prob if is_training else 0)
    return [qkv, *saved, _project(saved[-1], output_weights, output_biases)]


def _self_backward(
    has_bias: bool,
    heads: int,
    output_grads: Tensor,
    context: Tensor,
    mask: Tensor,
    statistics: Tensor,
    qkv: Tensor,
    inputs: Tensor,
    input_weights: Tensor,
    output_weights: Tensor,
    state: Tensor,
    dropout_prob: float,
) -> list[Tensor]:
    d_context, d_output_weights, *d_output_biases = _project_backward(
        output_grads, context, output_weights, has_bias
    )
    (d_qkv,) = _attend_backward(
        d_context, [qkv], int(heads), [statistics, mask, state, context], dropout_prob
    )
    d_inputs, d_input_weights, *d_input_biases = _project_backward(d_qkv, inputs, input_weights, has_bias)
    return [d_inputs, d_input_weights, d_output_weights, *d_input_biases, *d_output_biases]


self_attn_bias_forward = functools.partial(_self_forward, False)
self_attn_bias_additive_mask_forward = functools.partial(_self_forward, True)
self_attn_backward = functools.partial(_self_backward, False)
self_attn_bias_backward = functools.partial(_self_backward, True)


def self_attn_forward(*arguments: Any) -> list[Tensor]:
    """Takes the arguments of `self_attn_bias_forward` but for the biases."""
    *leading, pad_mask, dropout_prob = arguments
    widened: list[Any] = [*leading, None, None, pad_mask, dropout_prob]
    return self_attn_bias_forward(*widened)


def self_attn_bias_additive_mask_backward(*arguments: Any) -> list[Tensor]:
    """Takes the arguments of `self_attn_bias_backward`, and the mask once more after the first five."""
    return self_attn_bias_backward(*arguments[:5], *arguments[6:])


def self_attn_norm_add_forward(*arguments: Any) -> list[Tensor]:
    """Takes the arguments of `self_attn_forward`, and the norm's gamma and beta after the input."""
    *flags, inputs, gamma, beta, input_weights, output_weights, pad_mask, dropout_prob = arguments
    normed = norms.layer_norm(inputs, gamma.shape, gamma, beta, _EPS)
    *saved, y = self_attn_forward(*flags, normed[0], input_weights, output_weights, pad_mask, dropout_prob)
    return [*normed, *saved, *_drop_and_add(y, inputs, dropout_prob if flags[2] else 0)]


def self_attn_norm_add_backward(heads: int, output_grads: Tensor, *arguments: Any) -> list[Tensor]:
    """Returns the gradients of the input, gamma, beta and the two weights."""
    *saved, normed, mean, rstd, inputs, gamma, beta, input_weights, output_weights, state, kept, dropout = (
        arguments
    )
    dy = _drop_backward(output_grads, kept, dropout)
    inner: list[Any] = [heads, dy, *saved, normed, input_weights, output_weights, state, dropout]
    d_normed, *d_weights = self_attn_backward(*inner)
    return [*_norm_backward(d_normed, output_grads, inputs, mean, rstd, gamma, beta), *d_weights]


def encdec_multihead_attn_forward(
    use_mask: bool,
    use_time_mask: bool,
    is_training: bool,
    heads: int,
    inputs_q: Tensor,
    inputs_kv: Tensor,
    input_weights_q: Tensor,
    input_weights_kv: Tensor,
    output_weights: Tensor,
    pad_mask: Tensor,
    dropout_prob: float,
) -> list[Tensor]:
    projections = [_project(inputs_q, input_weights_q), _project(inputs_kv, input_weights_kv)]
    mask = mask_of(pad_mask if use_mask else None, use_time_mask, False, inputs_q.dtype)
    saved = _attend(projections, heads, mask, dropout_prob if is_training else 0)
    return [*projections, *saved, _project(saved[-1], output_weights)]


def encdec_multihead_attn_backward(
    heads: int,
    output_grads: Tensor,
    context: Tensor,
    mask: Tensor,
    statistics: Tensor,
    q: Tensor,
    kv: Tensor,
    inputs_q: Tensor,
    inputs_kv: Tensor,
    input_weights_q: Tensor,
    input_weights_kv: Tensor,
    output_weights: Tensor,
    state: Tensor,
    dropout_prob: float,
) -> list[Tensor]:
    d_context, d_output_weights = _project_backward(output_grads, context, output_weights)
    dq, dkv = _attend_backward(
        d_context, [q, kv], int(heads), [statistics, mask, state, context], dropout_prob
    )
    d_inputs_q, d_weights_q = _project_backward(dq, inputs_q, input_weights_q)
    d_inputs_kv, d_weights_kv = _project_backward(dkv, inputs_kv, input_weights_kv)
    return [d_inputs_q, d_inputs_kv, d_weights_q, d_weights_kv, d_output_weights]


def encdec_multihead_attn_norm_add_forward(*arguments: Any) -> list[Tensor]:
    """Takes the arguments of `encdec_multihead_attn_forward`, and gamma and beta after the two inputs."""
    flags, (inputs_q, inputs_kv, gamma, beta), rest = arguments[:4], arguments[4:8], arguments[8:]
    normed = norms.layer_norm(inputs_q, gamma.shape, gamma, beta, _EPS)
    inner: list[Any] = [*flags, normed[0], inputs_kv, *rest]
    *saved, y = encdec_multihead_attn_forward(*inner)
    return [*normed, *saved, *_drop_and_add(y, inputs_q, rest[-1] if flags[2] else 0)]


def encdec_multihead_attn_norm_add_backward(
    heads: int, output_grads: Tensor, *arguments: Any
) -> list[Tensor]:
    """Returns the gradients of the two inputs, gamma, beta and the three weights."""
    normed, mean, rstd, inputs_q, inputs_kv, gamma, beta, *weights, state, kept, dropout = arguments[5:]
    dy = _drop_backward(output_grads, kept, dropout)
    inner: list[Any] = [heads, dy, *arguments[:5], normed, inputs_kv, *weights, state, dropout]
    d_normed, d_inputs_kv, *d_weights = encdec_multihead_attn_backward(*inner)
    d_inputs_q, *d_norm = _norm_backward(d_normed, output_grads, inputs_q, mean, rstd, gamma, beta)
    return [d_inputs_q, d_inputs_kv, *d_norm, *d_weights]


def _softmax_forward(
    is_additive: bool,
    use_mask: bool,
    is_training: bool,
    heads: int,
    inputs: Tensor,
    pad_mask: Tensor,
    dropout_prob: float,
) -> list[Tensor]:
    """Returns the dropped softmax, the dropout's state and the softmax."""
    y, dropped = dense_like(inputs), dense_like(inputs)
    state = _state_for(dropout_prob if is_training else 0, inputs)
    x, results = by_sample(inputs, heads), {"y": by_sample(y, heads), "dropped": by_sample(dropped, heads)}
    mask = mask_of(pad_mask if use_mask else None, False, is_additive, inputs.dtype)
    NATIVE.softmax(x=x, **results, mask=mask, **_dropping(state, dropout_prob))
    return [dropped, state, y]


mask_softmax_dropout_forward = functools.partial(_softmax_forward, False)
additive_mask_softmax_dropout_forward = functools.partial(_softmax_forward, True)


def additive_mask_softmax_dropout_backward(
    use_mask: bool, heads: int, output_grads: Tensor, softmax: Tensor, state: Tensor, dropout_prob: float
) -> Tensor:
    dx = dense_like(softmax)
    NATIVE.softmax_backward(dy=output_grads, y=softmax, dx=dx, **_dropping(state, dropout_prob))
    return dx


def mask_softmax_dropout_backward(
    use_mask: bool,
    heads: int,
    output_grads: Tensor,
    softmax: Tensor,
    state: Tensor,
    pad_mask: Tensor,
    dropout_prob: float,
) -> Tensor:
    return additive_mask_softmax_dropout_backward(use_mask, heads, output_grads, softmax, state, dropout_prob)

"""Attention is as close to float64 as plain PyTorch in the same type, however PyTorch runs it."""

import pytest
import torch
from machine import DEVICE, HAS_GPU, autocast, drawn, integers, needs_gpu
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn import functional
from torch.nn.attention.bias import causal_lower_right, causal_upper_left
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import kiln
import kiln.torch as kt

BACKEND = "inductor" if HAS_GPU else "aot_eager"


def halves(*shape):
    return drawn(*shape, dtype=torch.bfloat16).requires_grad_()


def plain(q, k, v, attn_mask=None, is_causal=False, scale=None, enable_gqa=False):
    if enable_gqa:
        k, v = (it.repeat_interleave(q.shape[-3] // it.shape[-3], -3) for it in (k, v))
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=DEVICE).tril()
    if attn_mask is not None:
        is_bool = attn_mask.dtype == torch.bool
        scores = scores.masked_fill(~attn_mask, -torch.inf) if is_bool else scores + attn_mask.to(q.dtype)
    return scores.softmax(-1) @ v


def passes(function, inputs, d_o):
    o = function(*inputs)
    return [o, *torch.autograd.grad(o, inputs, d_o.to(o.dtype))]


def expect_as_close(function, reference, inputs):
    d_o = torch.randn_like(reference(*inputs))
    exact = passes(reference, [it.detach().double().requires_grad_() for it in inputs], d_o)
    for got, rounded, wanted in zip(
        passes(function, inputs, d_o), passes(reference, inputs, d_o), exact, strict=True
    ):
        assert (got.shape, got.dtype) == (rounded.shape, rounded.dtype)
        assert (got - wanted).abs().max() <= 2 * (rounded - wanted).abs().max()


def visible(*shape):
    return (drawn(*shape) > -1).index_fill(-1, integers([0]), True)


CALLS = {
    "plain": ((2, 2, 30, 64), (2, 2, 40, 64), dict),
    "causal with more keys": ((1, 2, 30, 64), (1, 2, 40, 64), lambda: {"is_causal": True}),
    "causal with more queries": ((1, 2, 40, 64), (1, 2, 30, 64), lambda: {"is_causal": True, "scale": 0.2}),
    "groups": ((1, 4, 30, 64), (1, 2, 40, 64), lambda: {"enable_gqa": True}),
    "one head of keys": ((1, 3, 30, 64), (1, 1, 40, 64), dict),
    "three axes": ((3, 30, 64), (3, 40, 64), lambda: {"attn_mask": visible(3, 30, 40)}),
    "two axes": ((30, 64), (40, 64), dict),
    "an expanded mask": (
        (2, 2, 30, 64),
        (2, 2, 40, 64),
        lambda: {"attn_mask": visible(2, 1, 1, 40).expand(2, 2, 30, 40)},
    ),
    "an additive mask": ((2, 2, 30, 64), (2, 2, 40, 64), lambda: {"attn_mask": halves(30, 40).detach()}),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_the_drop_in_means_what_pytorchs_function_means(call):
    query_shape, key_shape, make_options = call
    inputs, options = [halves(*query_shape), halves(*key_shape), halves(*key_shape)], make_options()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        kt.scaled_dot_product_attention(*inputs, **options)
    assert not [it for it in profile.events() if "scaled_dot" in it.name]
    expect_as_close(
        lambda *it: kt.scaled_dot_product_attention(*it, **options), lambda *it: plain(*it, **options), inputs
    )


def test_the_drop_in_leaves_other_calls_to_pytorch(monkeypatch):
    pytorchs = functional.scaled_dot_product_attention
    monkeypatch.setattr(functional, "scaled_dot_product_attention", kt.scaled_dot_product_attention)
    q, bias = halves(1, 2, 8, 16), halves(8, 8)
    for arguments, options in [
        ((q.float(),) * 3, {}),
        ((q, q, halves(1, 2, 8, 8)), {}),
        ((q[None],) * 3, {}),
        ((q, q, q), {"scale": 0.0}),
        ((q, q, q, bias), {}),
    ]:
        got, wanted = (
            it(*arguments, **options) for it in (functional.scaled_dot_product_attention, pytorchs)
        )
        assert_close(got, wanted, rtol=0, atol=0, equal_nan=True)
    assert torch.autograd.grad(got.square().sum(), bias)[0].abs().max() > 0


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_the_drop_in_takes_pytorchs_causal_biases(monkeypatch, dtype):
    monkeypatch.setattr(functional, "scaled_dot_product_attention", kt.scaled_dot_product_attention)
    q, k = drawn(1, 2, 8, 64, dtype=dtype), drawn(1, 2, 20, 64, dtype=dtype)
    everything = torch.ones(8, 20, dtype=torch.bool, device=DEVICE)
    for bias, diagonal in ((causal_upper_left(8, 20), 0), (causal_lower_right(8, 20), 12)):
        got = functional.scaled_dot_product_attention(q, k, k, bias, scale=torch.tensor(0.1))
        assert_close(
            got, functional.scaled_dot_product_attention(q, k, k, everything.tril(diagonal), scale=0.1)
        )


def test_a_length_that_does_not_fit_32_bits_is_loud():
    q = halves(1, 1, 20, 64)
    assert kt.attention(q, q, q, key_lengths=integers([2**32 + 5])).isnan().all()


def test_takes_windows_lengths_and_packed_batches():
    inputs = [halves(2, 2, 40, 64) for _ in range(3)]
    lengths, place = integers([40, 36]), torch.arange(40, device=DEVICE)
    seen = (place <= place[:, None]) & (place >= place[:, None] - 9) & (place < lengths[:, None, None, None])
    expect_as_close(
        lambda *it: kt.attention(*it, causal=True, window_left=9, key_lengths=lengths),
        lambda *it: plain(*it, seen),
        inputs,
    )

    together = (place < 13) == (place[:, None] < 13)
    expect_as_close(
        lambda *it: kt.attention(*it, query_offsets=integers([0, 13, 40])),
        lambda *it: plain(*(x.transpose(0, 1) for x in it), together).transpose(0, 1),
        [halves(40, 2, 64) for _ in range(3)],
    )


def from_projection(function, qkv):
    return function(*qkv.permute(2, 0, 3, 1, 4), is_causal=True).transpose(1, 2).flatten(2)


def model(qkv):
    return from_projection(kt.scaled_dot_product_attention, qkv)


def exported(qkv):
    class Model(torch.nn.Module):
        def forward(self, x):
            return model(x)

    return torch.export.export(Model(), (qkv.detach().requires_grad_(),), strict=False).module()(qkv)


WAYS = [
    pytest.param(model, id="eager"),
    pytest.param(
        lambda it: torch.compile(model, fullgraph=True, dynamic=True, backend=BACKEND)(it), id="compiled"
    ),
    pytest.param(exported, id="exported"),
    pytest.param(lambda it: checkpoint(model, it, use_reentrant=False), id="checkpointed"),
    pytest.param(
        lambda it: torch.cuda.make_graphed_callables(model, (it.detach().clone().requires_grad_(),))(it),
        id="graphed",
        marks=needs_gpu,
    ),
]


@pytest.mark.parametrize("way", WAYS)
def test_takes_views_of_one_projection(way):
    expect_as_close(way, lambda it: from_projection(plain, it), [halves(2, 40, 3, 2, 64)])


def test_the_result_has_the_querys_order_of_axes_also_when_it_is_fake():
    q = halves(2, 40, 3, 64).transpose(1, 2)
    assert kt.attention(q, q, q).transpose(1, 2).is_contiguous()
    with FakeTensorMode() as mode:
        assert kt.attention(*[mode.from_tensor(q)] * 3).transpose(1, 2).is_contiguous()


def test_follows_autocast():
    q = drawn(1, 2, 20, 64)
    with autocast(torch.bfloat16):
        got = kt.scaled_dot_product_attention(q, q, q)
    assert_close(got, kt.attention(*[q.bfloat16()] * 3), rtol=0, atol=0)


def dropped_weights(v):
    zeros = torch.zeros_like(v)
    return kt.attention(zeros, zeros, v, dropout=0.25)


def dropped_softmax(x):
    return kt.softmax(torch.zeros_like(x), -1, dropout=0.25) @ x


@pytest.mark.parametrize("function", [dropped_weights, dropped_softmax])
def test_dropout_follows_pytorchs_seed_and_survives_a_checkpoint(function):
    identity = torch.eye(64, dtype=torch.bfloat16, device=DEVICE)[None, None].requires_grad_()
    torch.manual_seed(1)
    weights = function(identity)
    assert 0.2 < (weights == 0).float().mean() < 0.3
    assert not torch.equal(function(identity), weights)

    torch.manual_seed(1)
    again = checkpoint(function, identity, use_reentrant=False)
    assert torch.equal(again, weights)
    assert torch.equal(torch.autograd.grad(again, identity, identity.detach())[0], weights.mT)


def test_an_error_has_the_callers_words_and_a_mask_gets_no_gradient():
    q = halves(1, 4, 8, 64)
    with pytest.raises(kiln.Error, match="query has 4 heads, which must be a multiple of the 3 of key"):
        kt.attention(q, q[:, :3], q[:, :3])
    with pytest.raises(kiln.Error, match="mask requires a gradient"):
        kt.attention(q, q, q, mask=halves(8, 8))


def test_decodes_from_pages():
    q, k, v = (halves(*it).detach() for it in ((1, 4, 1, 64), (3, 2, 16, 64), (3, 2, 16, 64)))
    table, lengths = integers([[2, 0]], torch.int32), integers([20], torch.int32)
    in_order = [torch.cat([it[2:], it[:1, :, :4]], 2) for it in (k, v)]
    assert_close(kiln.ops.attention_decode(q, k, v, lengths, page_table=table), kt.attention(q, *in_order))

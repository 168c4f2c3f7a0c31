"""Apex's attention blocks and their extensions give what the formulas give in float64."""

import types

import pytest
import torch
from machine import DEVICE, drawn, integers
from torch.nn import functional
from torch.testing import assert_close

import fast_multihead_attn as extension
import fmhalib
from apex.contrib.fmha.fmha import FMHA
from apex.contrib.multihead_attn import EncdecMultiheadAttn, SelfMultiheadAttn, fast_mask_softmax_dropout_func

TIME, BATCH, HEADS, FEATURES = 12, 2, 2, 128
PADDING = integers([[0] * 9 + [1] * 3, [0] * 12], torch.uint8)
FUTURE = torch.ones(TIME, TIME, dtype=torch.uint8, device=DEVICE).triu(1)
NO_MASK = torch.tensor([])


def halves(*shape, spread=1):
    return (drawn(*shape) * spread).half().requires_grad_()


def exact(tensors):
    return [it.detach().double().requires_grad_() for it in tensors]


def expect_close(results, references):
    """A block rounds to float16 about four times, each time by up to 2^-11."""
    for result, reference in zip(results, references, strict=True):
        assert_close(result.double(), reference, rtol=0, atol=2**-9 * reference.abs().max().item())


def attend(q, k, v, bias):
    """Takes and returns [time, batch, heads, head size]."""
    scores = torch.einsum("qbhd,kbhd->bhqk", q, k) / 8 + bias
    return torch.einsum("bhqk,kbhd->qbhd", scores.softmax(-1), v).flatten(2)


def parts_of(projection, count):
    return projection.unflatten(2, (HEADS, count, -1)).unbind(3)


def hiding(mask):
    return torch.zeros_like(mask, dtype=torch.float64).masked_fill(mask.bool(), -torch.inf)


def self_block(x, w_in, w_out, b_in=None, b_out=None, *, bias):
    return functional.linear(attend(*parts_of(functional.linear(x, w_in, b_in), 3), bias), w_out, b_out)


def cross_block(x, memory, w_q, w_kv, w_out, *, bias):
    return attend(*parts_of(x @ w_q.T, 1), *parts_of(memory @ w_kv.T, 2), bias) @ w_out.T


def normed(x, gamma, beta):
    return functional.layer_norm(x, [FEATURES], gamma, beta)


def weights(*rows):
    return [halves(it * FEATURES, FEATURES, spread=FEATURES**-0.5) for it in rows]


def expect_block(y, gradients_for, reference, inputs):
    doubles, dy = exact(inputs), torch.randn_like(y)
    wanted = reference(*doubles)
    expect_close([y, *gradients_for(dy)], [wanted, *torch.autograd.grad(wanted, doubles, dy.double())])


def expect_module(module, inputs, reference, **masks):
    module.to(DEVICE, torch.float16)
    for parameter in module.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter) if parameter.dim() == 1 else 0
    y, _ = module(inputs[0], inputs[-1], inputs[-1], **masks)
    leaves = [*inputs, *module.parameters()]
    expect_block(y, lambda dy: torch.autograd.grad(y, leaves, dy), reference, leaves)


@pytest.mark.parametrize("impl", ["fast", "default"])
def test_the_modules_give_their_formulas(impl):
    x, memory = halves(TIME, BATCH, FEATURES), halves(TIME, BATCH, FEATURES)
    padding = hiding(PADDING)[:, None, None]
    expect_module(
        SelfMultiheadAttn(FEATURES, HEADS, bias=True, impl=impl, mask_additive=True),
        [x],
        lambda *it: self_block(*it, bias=PADDING[:, None, None] * -2.0),
        key_padding_mask=PADDING.half() * -2,
    )
    expect_module(
        SelfMultiheadAttn(FEATURES, HEADS, include_norm_add=True, impl=impl),
        [x],
        lambda x, w_in, w_out, *norm: x + self_block(normed(x, *norm), w_in, w_out, bias=hiding(FUTURE)),
        attn_mask=FUTURE,
    )
    expect_module(
        EncdecMultiheadAttn(FEATURES, HEADS, include_norm_add=True, impl=impl),
        [x, memory],
        lambda x, *rest: x + cross_block(normed(x, *rest[4:]), *rest[:4], bias=padding),
        key_padding_mask=PADDING,
    )


def test_separate_parameters_are_those_of_q_k_and_v():
    def reference(x, w_q, w_k, w_v, w_out):
        return attend(*(parts_of(x @ it.T, 1)[0] for it in (w_q, w_k, w_v)), 0) @ w_out.T

    module = SelfMultiheadAttn(FEATURES, HEADS, separate_qkv_params=True)
    expect_module(module, [halves(TIME, BATCH, FEATURES)], reference)


def test_checkpoints_have_apexs_keys():
    assert list(SelfMultiheadAttn(8, 2, bias=True, include_norm_add=True).state_dict()) == [
        *("in_proj_weight", "out_proj_weight", "in_proj_bias", "out_proj_bias"),
        *("lyr_nrm_gamma_weights", "lyr_nrm_beta_weights"),
    ]
    assert list(EncdecMultiheadAttn(8, 2, include_norm_add=True, impl="default").state_dict()) == [
        *("in_proj_weight_q", "in_proj_weight_kv", "out_proj_weight", "lyr_nrm.weight", "lyr_nrm.bias")
    ]


def test_only_training_drops():
    x = halves(TIME, BATCH, FEATURES)
    module = SelfMultiheadAttn(FEATURES, HEADS, dropout=0.5, include_norm_add=True).to(DEVICE, torch.float16)
    assert torch.equal(module(x, x, x, is_training=False)[0], module(x, x, x, is_training=False)[0])
    assert 0.4 < (module(x, x, x)[0] == x).float().mean() < 0.6


def test_the_extension_hands_self_attention_from_pass_to_pass():
    x, (w_in, w_out) = halves(TIME, BATCH, FEATURES), weights(3, 1)
    b_in, b_out, gamma, beta = (halves(it * FEATURES, spread=0.5) for it in (3, 1, 1, 1))
    added = PADDING.half() * -2

    qkv, a, b, state, context, y = extension.self_attn_bias_additive_mask_forward(
        True, False, True, HEADS, x, w_in, w_out, b_in, b_out, added, 0.0
    )
    expect_block(
        y,
        lambda dy: extension.self_attn_bias_additive_mask_backward(
            torch.tensor(HEADS), dy, context, b, a, added, qkv, x, w_in, w_out, state, torch.tensor(0.0)
        ),
        lambda *it: self_block(*it, bias=added[:, None, None]),
        [x, w_in, w_out, b_in, b_out],
    )

    *norm, qkv, a, b, state, context, kept, y = extension.self_attn_norm_add_forward(
        True, True, True, HEADS, x, gamma, beta, w_in, w_out, FUTURE, 0.0
    )
    expect_block(
        y,
        lambda dy: extension.self_attn_norm_add_backward(
            HEADS, dy, context, b, a, qkv, *norm, x, gamma, beta, w_in, w_out, state, kept, 0.0
        ),
        lambda x, gamma, beta, *it: x + self_block(normed(x, gamma, beta), *it, bias=hiding(FUTURE)),
        [x, gamma, beta, w_in, w_out],
    )


def test_the_extension_hands_encoder_decoder_attention_from_pass_to_pass():
    inputs = [halves(TIME, BATCH, FEATURES), halves(20, BATCH, FEATURES), halves(FEATURES), halves(FEATURES)]
    inputs += weights(1, 2, 1)
    *norm, q, kv, a, b, state, context, kept, y = extension.encdec_multihead_attn_norm_add_forward(
        False, False, True, HEADS, *inputs, NO_MASK, 0.0
    )
    expect_block(
        y,
        lambda dy: extension.encdec_multihead_attn_norm_add_backward(
            HEADS, dy, context, b, a, q, kv, *norm, *inputs, state, kept, 0.0
        ),
        lambda x, memory, gamma, beta, *it: x + cross_block(normed(x, gamma, beta), memory, *it, bias=0),
        inputs,
    )


def test_masks_softmaxes_and_drops():
    scores = halves(BATCH * HEADS, 5, TIME)
    bias = hiding(PADDING).repeat_interleave(HEADS, 0)[:, None]
    y = fast_mask_softmax_dropout_func(True, HEADS, scores, PADDING, False, 0.5)
    expect_block(
        y,
        lambda dy: torch.autograd.grad(y, scores, dy),
        lambda x: (x + bias).softmax(-1) * (y != 0) * 2,
        [scores],
    )

    z, state, softmax = extension.mask_softmax_dropout_forward(True, True, HEADS, scores, PADDING, 0.5)
    expect_block(
        z,
        lambda dy: [extension.mask_softmax_dropout_backward(True, HEADS, dy, softmax, state, PADDING, 0.5)],
        lambda x: (x + bias).softmax(-1) * (z != 0) * 2,
        [scores],
    )
    assert 0.3 < (z[HEADS:] == 0).float().mean() < 0.7


def test_fmha_attends_within_each_sequence():
    qkv, offsets = halves(35, 3, HEADS, 64), integers([0, 10, 31], torch.int32)

    def reference(qkv):
        parts = [attend(*it[:, None].unbind(2), 0)[:, 0] for it in (qkv[:10], qkv[10:31])]
        return torch.cat([*parts, qkv.new_zeros(4, FEATURES)])

    config = types.SimpleNamespace(
        attention_probs_dropout_prob=0.1, num_attention_heads=HEADS, hidden_size=FEATURES
    )
    y = FMHA(config)(qkv.flatten(1), offsets, 21, is_training=False)
    expect_block(y, lambda dy: torch.autograd.grad(y, qkv, dy), reference, [qkv])

    z, saved = fmhalib.fwd(qkv, offsets, 0.1, 21, False, False, True, None)
    expect_block(
        z.flatten(1), lambda dy: fmhalib.bwd_nl(dy, qkv, saved, offsets, 0.1, 21, True)[:1], reference, [qkv]
    )


def test_fmha_drops_the_same_in_both_passes():
    qkv, offsets = (
        torch.zeros(64, 3, 1, 64, dtype=torch.float16, device=DEVICE),
        integers([0, 64], torch.int32),
    )
    identity = torch.eye(64, dtype=torch.float16, device=DEVICE)[:, None]
    qkv[:, 2] = identity
    kept, saved = fmhalib.fwd(qkv, offsets, 0.5, 64, True, False, False, None)
    dqkv, _ = fmhalib.bwd(identity, qkv, saved, offsets, 0.5, 64, False)
    assert 0.4 < (kept == 0).float().mean() < 0.6
    assert torch.equal(dqkv[:, 2, 0], kept[:, 0].T)

import itertools

import pytest
import torch
from machine import DEVICE, autocast, drawn, integers
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

import cublas_ops
import focal_loss_cuda
import fused_dense_cuda
import fused_index_mul_2d
import fused_weight_gradient_mlp_cuda
import scaled_masked_softmax_cuda
import scaled_upper_triang_masked_softmax_cuda
import xentropy_cuda
from apex import fused_dense, mlp, transformer
from apex.contrib.focal_loss import focal_loss
from apex.contrib.index_mul_2d import index_mul_2d
from apex.contrib.transducer import TransducerJoint, TransducerLoss, _transducer_ref
from apex.contrib.xentropy import SoftmaxCrossEntropyLoss


def leaves(*shapes, dtype=torch.float32):
    return [drawn(*it, dtype=dtype).requires_grad_() for it in shapes]


def with_gradients(y, dy, inputs):
    return [y, *torch.autograd.grad(y, inputs, dy)]


def expect_same(ours, theirs, inputs):
    dy = torch.randn_like(theirs)
    assert_close(with_gradients(ours, dy, inputs), with_gradients(theirs, dy, inputs))


@pytest.mark.parametrize("kind", list(transformer.AttnMaskType))
def test_the_fused_softmax_is_the_unfused_one(kind):
    (x,) = leaves((2, 2, 24, 24), dtype=torch.float16)
    mask = torch.ones(24, 24, dtype=torch.bool, device=DEVICE).triu(1).expand(2, 1, 24, 24)
    fused, unfused = (
        transformer.functional.FusedScaleMaskSoftmax(
            True, False, kind, it, lambda x, mask: x.masked_fill(mask, -1e4), True, 0.5
        )
        for it in (True, False)
    )
    x, mask = x.repeat(2, 1, 1, 1), mask.repeat(2, 1, 1, 1)
    assert fused.is_kernel_available(mask, *x.shape)
    assert not fused.is_kernel_available(mask, 4, 2, 24, 16)
    assert_close(fused(x, mask), unfused(x, mask))


def test_the_softmaxs_extensions_take_a_scale_on_the_cpu_and_leave_the_gradient_alone():
    (x,), dy, scale = leaves((2, 1, 8, 8)), drawn(2, 1, 8, 8), torch.tensor([0.5])[0]
    mask, before = torch.ones(1, 1, 8, 8, dtype=torch.bool, device=DEVICE).triu(1), dy.clone()
    wanted = with_gradients((x / 2).masked_fill(mask, -torch.inf).softmax(-1), dy, x)
    for module, masks in (
        (scaled_masked_softmax_cuda, [mask]),
        (scaled_upper_triang_masked_softmax_cuda, []),
    ):
        y = module.forward(x, *masks, scale)
        assert_close([y, module.backward(dy, y, scale), dy], [*wanted, before])
    assert [scaled_masked_softmax_cuda.get_batch_per_block(1, it, 1, 1) for it in (16, 128, 129)] == [
        16,
        8,
        4,
    ]


def rotated(x, angles):
    first, second = x.chunk(2, -1)
    return x * angles.cos() + torch.cat([-second, first], -1) * angles.sin()


@pytest.mark.parametrize("is_batch_first", [False, True])
def test_rotary_embedding_in_each_form(is_batch_first):
    (x,), angles, rope = leaves((6, 2, 3, 8)), drawn(6, 1, 1, 8), transformer.functional
    y = rope.fused_apply_rotary_pos_emb(x, angles, is_batch_first)
    assert y.transpose(0, 1).is_contiguous() == is_batch_first
    expect_same(y, rotated(x, angles), x)
    expect_same(
        rope.fused_apply_rotary_pos_emb_cached(x, angles.cos(), angles.sin(), is_batch_first),
        rotated(x, angles),
        x,
    )

    packed = rope.fused_apply_rotary_pos_emb_thd(x[:, 0], integers([0, 2, 6], torch.int32), angles)
    expect_same(packed, rotated(x[:, 0], angles[[0, 1, 0, 1, 2, 3], 0]), x)

    rows, columns, images = drawn(1, 2, 1, 4), drawn(1, 3, 1, 4), x.transpose(0, 1)
    y = rope.fused_apply_rotary_pos_emb_2d(images, 2, 3, rows.cos(), rows.sin(), columns.cos(), columns.sin())
    halves = (
        rotated(images[..., :4], rows.repeat_interleave(3, 1)),
        rotated(images[..., 4:], columns.repeat(1, 2, 1, 1)),
    )
    expect_same(y, torch.cat(halves, -1), x)


@pytest.mark.parametrize(
    ("activation", "bias"), itertools.product(["none", "relu", "sigmoid"], [True, False])
)
def test_an_mlp_has_its_activation_after_every_layer(activation, bias):
    model, (x,) = mlp.MLP([16, 8, 8], bias, activation).to(DEVICE), leaves((12, 16))
    y = x
    for weight, each_bias in itertools.zip_longest(model.weights, model.biases):
        y = getattr(torch, activation, torch.clone)(functional.linear(y, weight, each_bias))
    expect_same(model(x), y, [x, *model.parameters()])
    assert list(model.state_dict()) == ["weight_0", "bias_0", "weight_1", "bias_1"][:: 2 - bias]
    with autocast(torch.float16):
        assert model(x).dtype == torch.float16


def test_dense_layers_and_their_extension():
    inputs = x, weight1, bias1, weight2, bias2 = [
        it / 4 for it in leaves((12, 16), (8, 16), (8,), (8, 8), (8,))
    ]
    dy, z = drawn(12, 8), functional.linear(x, weight1, bias1)
    wanted = with_gradients(
        functional.linear(functional.gelu(z, approximate="tanh"), weight2, bias2), dy, inputs
    )

    model = fused_dense.FusedDenseGeluDense(16, 8, 8).to(DEVICE)
    model.load_state_dict({"weight1": weight1, "bias1": bias1, "weight2": weight2, "bias2": bias2})
    assert_close(with_gradients(model(x), dy, [x, *model.parameters()]), wanted)
    hidden, y, gelu_in = fused_dense_cuda.linear_gelu_linear_forward(*inputs)
    assert_close(
        [y, *fused_dense_cuda.linear_gelu_linear_backward(x, gelu_in, hidden, weight1, weight2, dy)], wanted
    )

    results = (
        fused_dense_cuda.linear_bias_forward(*inputs[:3]),
        *fused_dense_cuda.linear_bias_backward(x, weight1, dy),
    )
    assert_close(results, with_gradients(functional.linear(*inputs[:3]), dy, inputs[:3]))
    expect_same(fused_dense.FusedDenseFunc.apply(*inputs[:3]), functional.linear(*inputs[:3]), inputs[:3])


def test_a_weight_gradient_accumulates_in_float32():
    x, dy, total = drawn(4, 3, 16, dtype=torch.bfloat16), drawn(4, 3, 8, dtype=torch.bfloat16), drawn(8, 16)
    wanted = total + dy.flatten(0, 1).float().T @ x.flatten(0, 1).float()
    fused_weight_gradient_mlp_cuda.wgrad_gemm_accum_fp32(x, dy, total)
    assert_close(total, wanted)


@pytest.mark.parametrize("padding", [0, -1])
def test_cross_entropy_ignores_its_padding(padding):
    (x,), labels, dloss = leaves((4, 10)), integers([3, padding, 9, 1]), drawn(4)
    losses = functional.cross_entropy(x, labels, ignore_index=padding, reduction="none", label_smoothing=0.1)
    wanted = with_gradients(losses, dloss, x)
    arguments = (0.1, padding) if padding else (0.1,)
    assert_close(with_gradients(SoftmaxCrossEntropyLoss.apply(x, labels, *arguments), dloss, x), wanted)
    types = [SoftmaxCrossEntropyLoss.apply(x.half(), labels, 0, padding, it).dtype for it in (False, True)]
    assert types == [torch.float32] * 2

    losses, logsumexp = xentropy_cuda.forward(x, labels, 0.1, False)
    dx = xentropy_cuda.backward(dloss * (labels != padding), x, logsumexp, labels, 0.1)
    assert_close([losses * (labels != padding), dx], wanted)


def test_focal_loss_and_its_extension():
    (x,), labels, count = leaves((4, 8)), integers([3, 0, 7, 1]), torch.tensor([3.0], device=DEVICE)
    is_target = functional.one_hot(labels, 8).bool()
    p = torch.where(is_target, x, -x).sigmoid()
    wanted = with_gradients(
        (torch.where(is_target, -0.25, -0.75) * (1 - p) ** 2 * p.log()).sum() / 3, count[0], x
    )

    assert_close(with_gradients(focal_loss.focal_loss(x, labels, count, 8, 0.25, 2), count[0], x), wanted)
    loss, partial = focal_loss_cuda.forward(x, labels, count, 8, 0.25, 2, 0)
    assert_close([loss, focal_loss_cuda.backward(count[0], partial, count)], wanted)


def test_the_indexed_product_and_its_extension_have_two_derivatives():
    (a, b, dy), index, (dda, ddb) = (
        leaves((3, 8), (5, 8), (5, 8)),
        integers([2, 0, 2, 1, 0]),
        leaves((3, 8), (5, 8)),
    )

    def derivatives(y):
        first = torch.autograd.grad(y, (a, b), dy, create_graph=True)
        return [y, *first, *torch.autograd.grad(first, (dy, a, b), (dda, ddb))]

    wanted = derivatives(a[index] * b)
    assert_close(derivatives(index_mul_2d(a, b, index)), wanted)
    results = [torch.zeros_like(it) for it in wanted]
    fused_index_mul_2d.float_forward(results[0], a, b, index)
    fused_index_mul_2d.float_backward(*results[1:3], dy, a, b, index)
    fused_index_mul_2d.float_backward_backward(*results[3:], dy, dda, ddb, a, b, index)
    assert_close(results, wanted)


def cells_of(frames, positions):
    return (torch.arange(4, device=DEVICE)[:, None] < frames[:, None, None]) & (
        torch.arange(3, device=DEVICE) < positions[:, None, None]
    )


@pytest.mark.parametrize(("packed", "masked"), list(itertools.product([False, True], repeat=2)))
def test_the_transducers_joint(packed, masked):
    (f, g), frames, positions = (
        leaves((2, 4, 8), (2, 3, 8)),
        integers([4, 2], torch.int32),
        integers([2, 3], torch.int32),
    )
    cells, offsets = cells_of(frames, positions), (frames * positions).cumsum(0)
    dh = drawn(2, 4, 3, 8) * cells[..., None]
    joint = TransducerJoint(packed, relu=masked, dropout=masked, dropout_prob=0.5, probe_mask=True)
    results = with_gradients(
        joint(f, g, frames, positions, offsets, offsets[-1]), dh[cells] if packed else dh, (f, g)
    )

    mask = torch.zeros_like(dh)
    if masked:
        mask[cells] = (joint.mask_probe[0] if packed else joint.mask_probe[0][cells]).float()
        assert 0.1 < mask[cells].mean() < 0.4
    assert_close(
        results,
        _transducer_ref.transducer_joint_reference(
            f, g, dh, frames, positions, packed, masked, masked, 0.5, mask
        ),
    )


@pytest.mark.parametrize("packed", [False, True])
def test_the_transducers_loss(packed):
    (x,), frames, counts = leaves((2, 4, 3, 6)), integers([4, 2], torch.int32), integers([1, 2], torch.int32)
    labels, dloss, offsets = (
        integers([[1, 0], [4, 2]], torch.int32),
        drawn(2),
        (frames * (counts + 1)).cumsum(0),
    )
    logits = x[cells_of(frames, counts + 1)] if packed else x
    results = with_gradients(
        TransducerLoss(packed_input=packed)(logits, labels, frames, counts, 5, offsets, 4), dloss, x
    )

    alpha, beta, dx, loss = _transducer_ref.transducer_loss_reference(x, labels, frames, counts, 5, dloss)
    assert_close(results, [loss, dx])
    assert_close(alpha[0, 3, 1] + beta[0, 3, 1], -loss[0])


@pytest.mark.parametrize(
    ("kind", "activation"),
    [
        (cublas_ops.CublasLinear, torch.clone),
        (cublas_ops.CublasLinearRelu, torch.relu),
        (cublas_ops.CublasLinearGelu, functional.gelu),
    ],
)
@pytest.mark.parametrize("shape", [(1, 16), (12, 16), (2, 3, 2, 16)])
def test_a_cublas_layer_returns_its_inputs_type(kind, activation, shape):
    layer, x = kind(16, 8, device=DEVICE, dtype=torch.float32), drawn(*shape).half().float()
    y = layer(x)
    assert (layer.weight.dtype, y.dtype, y.requires_grad) == (torch.float16, torch.float32, False)

    # Each of 16 additions in float16 may lose 2^-11 of a sum that is under 4.
    wanted = activation(functional.linear(x, layer.weight.float(), layer.bias.float()))
    assert_close(y, wanted, atol=16 * 2**-9, rtol=0)
    assert_close(torch.compile(layer, fullgraph=True, backend="aot_eager")(x), y)
    torch.compiler.reset()


def test_cublas_functions_take_batches_and_its_layer_mixes_with_another():
    a, b = (torch.randint(-3, 4, it, device=DEVICE).half() for it in ((2, 12, 16), (2, 8, 16)))
    assert torch.equal(cublas_ops.cublas_half_matmul_batched_simple(a, b), a @ b.mT)
    assert torch.equal(
        cublas_ops.cublaslt_fused_half_matmul_simple(a[0], b[0], b[0, 0, :8], "RELU"),
        (a[0] @ b[0].T + b[0, 0, :8]).relu(),
    )

    class Uninitialised(nn.Linear):
        def __init__(self, *arguments, **keywords):
            super().__init__(*arguments, **keywords)
            self.is_mixed = True

    assert type("Mixed", (cublas_ops.CublasLinear, Uninitialised), {})(4, 4).is_mixed

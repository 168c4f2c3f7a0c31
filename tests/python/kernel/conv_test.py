"""Convolutions and the bottleneck block, beside PyTorch's operators in float64."""

import pytest
import torch
from machine import DEVICE, autocast, drawn, needs_gpu
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

import kiln
import kiln.torch as kt

HALF = torch.float16


def integers_like(*shape, bound=2):
    """Small integers make every sum exact, so that results must be equal."""
    return torch.randint(-bound, bound + 1, shape).to(DEVICE, HALF)


def with_gradients(function, inputs, dy=None, dtype=HALF):
    leaves = [it.detach().to(dtype).requires_grad_() for it in inputs]
    y = function(*leaves)
    dy = torch.arange(y.numel(), device=y.device).view(y.shape) % 3 - 1 if dy is None else dy
    return [it.double() for it in (y, *torch.autograd.grad(y, leaves, dy.to(dtype)))]


def expect_equal(function, reference, inputs):
    got, want = with_gradients(function, inputs), with_gradients(reference, inputs, dtype=torch.float64)
    assert_close(got, [it.half().double() for it in want], rtol=0, atol=0)


def per_channel(vector):
    return vector.view(-1, 1, 1)


def reference_block(x, weights, scales, biases, stride=1, stride_in_middle=False):
    def layer(i, image, stride=1):
        y = functional.conv2d(image, weights[i], None, stride, weights[i].shape[2] // 2)
        return y * per_channel(scales[i]).to(y) + per_channel(biases[i]).to(y)

    hidden = layer(0, x, 1 if stride_in_middle else stride).relu()
    hidden = layer(1, hidden, stride if stride_in_middle else 1).relu()
    return (layer(2, hidden) + (layer(3, x, stride) if len(weights) == 4 else x)).relu()


def exact_block(channels, hidden, filters, has_shortcut):
    """Returns weights so sparse, and scales and biases so plain, that float16 holds each stage exactly."""
    shapes = [
        (hidden, channels, 1, 1),
        (hidden, hidden, 3, 3),
        (filters, hidden, 1, 1),
        (filters, channels, 1, 1),
    ]
    weights = [
        integers_like(*it, bound=1) * (torch.rand(it, device=DEVICE) < 0.3)
        for it in shapes[: 3 + has_shortcut]
    ]
    return weights, *([integers_like(len(it), bound=bound) for it in weights] for bound in (1, 2))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(("channels", "stride", "padding"), [(3, 2, 1), (24, 1, (1, 0)), (32, (1, 2), 2)])
@pytest.mark.parametrize("relu", [False, True])
def test_conv2d_matches_pytorch(layout, channels, stride, padding, relu):
    x, weight = (
        integers_like(*it).to(memory_format=layout) for it in ((2, channels, 7, 9), (16, channels, 3, 3))
    )
    shape = functional.conv2d(x.float(), weight.float(), None, stride, padding).shape
    scale, mask = integers_like(16), torch.rand(shape, device=DEVICE) < 0.7

    def ours(x, weight, bias, residual):
        y = kt.conv2d(x, weight, bias, stride, padding, scale=scale, residual=residual, mask=mask, relu=relu)
        assert y.is_contiguous(memory_format=torch.channels_last)
        return y

    def theirs(x, weight, bias, residual):
        z = (
            functional.conv2d(x, weight, None, stride, padding) * per_channel(scale)
            + per_channel(bias)
            + residual
        )
        return (z.relu() if relu else z) * mask

    expect_equal(ours, theirs, [x, weight, integers_like(16), integers_like(*shape)])


def test_a_residual_without_relu_gets_the_gradient_as_it_is():
    inputs = [integers_like(1, 8, 4, 4), integers_like(8, 8, 1, 1), integers_like(1, 8, 4, 4)]
    expect_equal(
        lambda x, w, r: kt.conv2d(x, w, residual=r), lambda x, w, r: functional.conv2d(x, w) + r, inputs
    )


@pytest.mark.parametrize("options", [{}, {"stride": 2}, {"stride": 2, "stride_in_middle": True}])
@pytest.mark.parametrize("compiles", [False, True])
def test_bottleneck_matches_pytorch(options, compiles):
    weights, scales, biases = exact_block(16, 8, 24 if options else 16, bool(options))

    def ours(x, *weights):
        return kt.bottleneck(x, weights, scales, biases, **options)

    expect_equal(
        torch.compile(ours, backend="aot_eager", fullgraph=True, dynamic=False) if compiles else ours,
        lambda x, *weights: reference_block(x, weights, scales, biases, **options),
        [integers_like(2, 16, 7, 6, bound=1), *weights],
    )


def test_conv2d_compiles_as_one_graph_for_any_size():
    function = torch.compile(
        lambda *it: kt.conv2d(*it, 2, 1, relu=True), backend="aot_eager", fullgraph=True, dynamic=True
    )
    for side in (6, 9):
        inputs = [integers_like(2, 8, side, side + 1), integers_like(16, 8, 3, 3), integers_like(16)]
        expect_equal(function, lambda *it: functional.conv2d(*it, 2, 1).relu(), inputs)


@pytest.mark.parametrize("options", [{"padding": 1}, {"groups": 2}, {"dilation": 2}, {"padding": "same"}])
def test_the_module_works_like_pytorchs_under_autocast(options):
    ours, theirs = kt.Conv2d(8, 8, 3, device=DEVICE, **options), nn.Conv2d(8, 8, 3, device=DEVICE, **options)
    theirs.load_state_dict(ours.state_dict())
    x = drawn(2, 8, 6, 6)
    with autocast(HALF):
        y = ours(x)
    assert y.dtype == HALF or options != {"padding": 1}
    y.float().square().sum().backward()
    theirs(x).square().sum().backward()
    for got, want in (
        (y.float(), theirs(x)),
        (ours.weight.grad, theirs.weight.grad),
        (ours.bias.grad, theirs.bias.grad),
    ):
        assert (got - want).norm() < 2e-3 * want.norm()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, w: kt.conv2d(x[0], w), "input has 3 axes"),
        (lambda x, w: kt.conv2d(x, w, stride=0), "stride is 0"),
        (lambda x, w: kt.conv2d(x, w, padding="full"), "padding is 'full'"),
        (lambda x, w: kt.conv2d(x[:, :, :2], w), "must fit"),
        (lambda x, w: kt.conv2d(x.float(), w.float()), "float16 or bfloat16"),
        (lambda x, w: kt.conv2d(x, w, scale=drawn(8).requires_grad_()), "scale requires a gradient"),
        (lambda x, w: kt.bottleneck(x, [w], [], []), "3 or 4 weights"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(kiln.Error, match=message):
        call(integers_like(1, 8, 4, 4), integers_like(8, 8, 3, 3))


@needs_gpu
def test_a_block_is_replayed_by_a_graph():
    weights, scales, biases = exact_block(16, 8, 16, False)
    inputs = [it.requires_grad_() for it in (integers_like(2, 16, 7, 6, bound=1), *weights)]
    graphed = torch.cuda.make_graphed_callables(
        lambda x, *it: kt.bottleneck(x, it, scales, biases), tuple(inputs)
    )
    expect_equal(graphed, lambda x, *it: reference_block(x, it, scales, biases), inputs)


@pytest.fixture(scope="module")
def resnet50():
    hub = pytest.importorskip("huggingface_hub")
    try:
        return kt.load_safetensors(hub.hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors"), DEVICE)
    except (OSError, hub.errors.HfHubHTTPError) as error:
        pytest.skip(f"the model cannot be had: {error}")


@pytest.mark.parametrize("dtype", [HALF, torch.bfloat16])
@pytest.mark.parametrize(
    ("block", "stride"), [("layer1.0", 1), ("layer1.1", 1), ("layer2.0", 2), ("layer3.1", 1)]
)
def test_a_block_of_resnet50_gives_pytorchs_output(resnet50, block, stride, dtype):
    tensors = {
        name.removeprefix(f"{block}."): it for name, it in resnet50.items() if name.startswith(f"{block}.")
    }
    names = [(f"conv{i}", f"bn{i}") for i in (1, 2, 3)] + [("downsample.0", "downsample.1")] * (
        "downsample.0.weight" in tensors
    )
    weights = [tensors[f"{conv}.weight"].to(dtype) for conv, _ in names]
    norms = [
        [tensors[f"{norm}.{it}"] for it in ("running_mean", "running_var", "weight", "bias")]
        for _, norm in names
    ]
    x = drawn(2, weights[0].shape[1], 8, 8, dtype=dtype).relu()

    def layer(i, image, stride=1):
        y = functional.conv2d(image, weights[i].double(), None, stride, weights[i].shape[2] // 2)
        return functional.batch_norm(y, *(it.double() for it in norms[i]))

    shortcut = layer(3, x.double(), stride) if len(names) == 4 else x
    want = (layer(2, layer(1, layer(0, x.double()).relu(), stride).relu()) + shortcut).relu()

    scales = [weight * (variance + 1e-5).rsqrt() for _, variance, weight, _ in norms]
    biases = [bias - mean * scale for (mean, _, _, bias), scale in zip(norms, scales, strict=True)]
    got = kt.bottleneck(x, weights, scales, biases, stride=stride, stride_in_middle=True)
    assert (got - want).norm() < torch.finfo(dtype).eps * want.norm()


def test_conv2d_takes_pytorchs_arguments_where_it_has_a_kernel():
    inputs = [integers_like(1, 8, 5, 5), integers_like(8, 8, 3, 1)]
    for padding in ("same", "valid"):
        arguments = (None, 1, padding, 1, 1)
        assert torch.equal(
            kt.conv2d(*inputs, *arguments).double(),
            functional.conv2d(*(it.double() for it in inputs), *arguments),
        )
    with pytest.raises(ValueError, match="both must be 1"):
        kt.conv2d(*inputs, dilation=2)
    with pytest.raises(ValueError, match="at stride 1"):
        kt.conv2d(*inputs, stride=2, padding="same")


@needs_gpu
@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_large_pointwise_layer_has_an_exact_weight_gradient(dtype, accumulate):
    x, dy = (torch.randint(-1, 2, (8, 64, 64, it), device="cuda").bfloat16() for it in (136, 256))
    x, weight = x[..., 8:], x.new_zeros(256, 1, 1, 128)
    dweight = torch.ones_like(weight, dtype=dtype)
    kiln.ops.conv2d_backward(dy=dy, x=x, weight=weight, dweight=dweight, accumulate=accumulate)
    want = dy.flatten(0, 2).T.double() @ x.flatten(0, 2).double() + accumulate
    assert torch.equal(dweight.flatten(1), want.to(dtype))

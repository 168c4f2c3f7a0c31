"""Convolution and the bottleneck block. Shapes are PyTorch's, and results lie channels-last."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from kiln._errors import ArgumentError
from kiln._peers import LIVE_NEIGHBOURS, Neighbours
from kiln.torch._dense import narrowed
from kiln.torch._differentiable import Context, Kernels, Outputs, Passes, differentiable
from kiln.torch._operators import KERNELS
from kiln.torch._tensors import channels_last_view, gradient_for, is_on_gpu, is_plain, refuse_gradient

Sides = int | Sequence[int]


def _views(**tensors: Tensor | None) -> dict[str, Tensor]:
    """Returns the tensors that are given as the operations take them."""
    return {
        name: channels_last_view(it) if it.dim() == 4 else it
        for name, it in tensors.items()
        if it is not None
    }


def _image(like: Tensor, channels: int, height: int, width: int) -> Tensor:
    shape = (like.shape[0], channels, height, width)
    return torch.empty(shape, dtype=like.dtype, device=like.device, memory_format=torch.channels_last)


def _require_images(function: str, **tensors: Tensor) -> None:
    for name, tensor in tensors.items():
        if tensor.dim() != 4:
            raise ArgumentError(f"{function}: {name} has {tensor.dim()} axes, but must have 4")


class _Conv2d(Passes):
    name = "conv2d"
    spellings = {"x": "input"}

    @staticmethod
    def forward(
        kernels: Kernels,
        saves: bool,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        residual: Tensor | None,
        scale: Tensor | None,
        mask: Tensor | None,
        stride: int,
        width_stride: int,
        padding: int,
        width_padding: int,
        relu: bool,
    ) -> Outputs:
        # The operation refuses a filter that does not fit.
        height = max((x.shape[2] + 2 * padding - weight.shape[2]) // stride + 1, 0)
        width = max((x.shape[3] + 2 * width_padding - weight.shape[3]) // width_stride + 1, 0)
        y = _image(x, weight.shape[0], height, width)
        tensors = _views(x=x, weight=weight, bias=bias, residual=residual, scale=scale, mask=mask, y=y)
        sides = {
            "stride": stride,
            "width_stride": width_stride,
            "padding": padding,
            "width_padding": width_padding,
        }
        kernels.conv2d(**tensors, **sides, relu=relu)
        return (y,)

    @staticmethod
    def save(ctx: Context, inputs: tuple[Any, ...], outputs: Outputs) -> None:
        x, weight, bias, _, scale, mask, *settings = inputs
        ctx.settings = dict(
            zip(("stride", "width_stride", "padding", "width_padding", "relu"), settings, strict=True)
        )
        ctx.save_for_backward(
            x, weight, bias, scale, *((outputs[0], None) if ctx.settings["relu"] else (None, mask))
        )

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Outputs:
        x, weight, bias, scale, y, mask = ctx.saved_tensors
        needs_dx, needs_dweight, needs_dbias, needs_dresidual = ctx.needs_input_grad[:4]
        dx = _image(x, *x.shape[1:]) if needs_dx else None
        dweight, dbias = gradient_for(weight, needs_dweight), gradient_for(bias, needs_dbias)
        passes_dy_on = y is None and mask is None
        dresidual = _image(dy, *dy.shape[1:]) if needs_dresidual and not passes_dy_on else None
        saved = _views(dy=dy, x=x, weight=weight, scale=scale, y=y, mask=mask)
        gradients = _views(dx=dx, dweight=dweight, dbias=dbias, dresidual=dresidual)
        KERNELS.conv2d_backward(**saved, **gradients, **ctx.settings)
        return dx, dweight, dbias, dy if needs_dresidual and passes_dy_on else dresidual, *[None] * 7


_conv2d = differentiable(_Conv2d)


def _pair(name: str, sides: Sides, least: int) -> tuple[int, int]:
    values: list[Any] = list(sides) if isinstance(sides, (tuple, list)) else [sides]
    if len(values) not in (1, 2) or any(isinstance(it, (str, float)) or it < least for it in values):
        raise ArgumentError(
            f"conv2d: {name} is {sides!r}, but must be one or two integers of at least {least}"
        )
    return values[0], values[-1]


def _named_padding(name: str, weight: Tensor, stride: Sides) -> Sides:
    if name == "valid":
        return 0
    if name != "same" or _pair("stride", stride, 1) != (1, 1) or any(it % 2 == 0 for it in weight.shape[2:]):
        raise ArgumentError(
            f"conv2d: padding is {name!r}, but can be 'valid', or 'same' for odd filters at stride 1"
        )
    return [it // 2 for it in weight.shape[2:]]


def _per_channel(vector: Tensor | None) -> Tensor | None:
    """The kernels take a scale or bias in float32 too, so autocast need not round it."""
    return vector if vector is None or vector.dtype == torch.float32 else narrowed(vector)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sides = 1,
    padding: Sides | str = 0,
    dilation: Sides = 1,
    groups: int = 1,
    *,
    scale: Tensor | None = None,
    residual: Tensor | None = None,
    mask: Tensor | None = None,
    relu: bool = False,
) -> Tensor:
    """Returns `relu(conv(input, weight) * scale + bias + residual)`, in float16 or bfloat16.

    Any layout works, and `torch.channels_last` is the fastest. `dilation` and `groups` must be 1. Errors
    name shapes with their channels last.

    Args:
        scale: A frozen factor for each output channel, which gets no gradient.
        mask: Bools or bytes of the result's shape. The result is 0 where the mask is.
    """
    _require_images("conv2d", input=input, weight=weight)
    refuse_gradient("conv2d", "scale", scale)
    x = narrowed(input)
    if _pair("dilation", dilation, 1) != (1, 1) or groups != 1:
        raise ArgumentError(f"conv2d: dilation is {dilation} and groups is {groups}, but both must be 1")
    if isinstance(padding, str):
        padding = _named_padding(padding, weight, stride)
    bias, scale = _per_channel(bias), _per_channel(scale)
    if mask is not None and mask.dtype == torch.int8:
        mask = mask.view(torch.uint8)
    sides = (*_pair("stride", stride, 1), *_pair("padding", padding, 0))
    y: Tensor = _conv2d(x, narrowed(weight), bias, narrowed(residual), scale, mask, *sides, relu)
    return y


class Conv2d(nn.Conv2d):
    """Works like PyTorch's module, and leaves to that what kiln's kernels do not take."""

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        x, filters = narrowed(input), narrowed(weight)
        is_usual = self.groups == 1 and tuple(self.dilation) == (1, 1) and self.padding_mode == "zeros"
        has_kernel = (
            is_plain(x) and is_plain(filters) and is_on_gpu(x) and x.dtype in (torch.float16, torch.bfloat16)
        )
        if is_usual and has_kernel and x.dim() == 4 and not isinstance(self.padding, str):
            return conv2d(x, filters, bias, self.stride, self.padding)
        y: Tensor = super()._conv_forward(input, weight, bias)
        return y


def _layers(kind: str, tensors: Sequence[Tensor | None]) -> dict[str, Tensor]:
    return _views(**{f"{kind}{layer}": it for layer, it in enumerate(tensors, 1)})


class _Bottleneck(Passes):
    name = "bottleneck"
    spellings = {"x": "input"}

    @staticmethod
    def forward(
        kernels: Kernels,
        saves: bool,
        x: Tensor,
        weight1: Tensor,
        weight2: Tensor,
        weight3: Tensor,
        weight4: Tensor | None,
        scale1: Tensor | None,
        scale2: Tensor | None,
        scale3: Tensor | None,
        scale4: Tensor | None,
        bias1: Tensor | None,
        bias2: Tensor | None,
        bias3: Tensor | None,
        bias4: Tensor | None,
        stride: int,
        stride_in_middle: bool,
        neighbours: int | None,
    ) -> Outputs:
        sides = [(it + stride - 1) // stride for it in x.shape[2:]]
        height, width = x.shape[2:] if stride_in_middle else sides
        hidden1 = _image(x, weight1.shape[0], height + (0 if neighbours is None else 2), width)
        hidden2, y = _image(x, weight2.shape[0], *sides), _image(x, weight3.shape[0], *sides)
        kernels.bottleneck(
            **_views(x=x, y=y, hidden1=hidden1, hidden2=hidden2),
            **_layers("weight", (weight1, weight2, weight3, weight4)),
            **_layers("scale", (scale1, scale2, scale3, scale4)),
            **_layers("bias", (bias1, bias2, bias3, bias4)),
            stride=stride,
            stride_in_middle=stride_in_middle,
            neighbours=neighbours,
        )
        return y, hidden1, hidden2

    @staticmethod
    def save(ctx: Context, inputs: tuple[Any, ...], outputs: Outputs) -> None:
        ctx.save_for_backward(*outputs, *inputs[:9])
        ctx.settings = dict(zip(("stride", "stride_in_middle", "neighbours"), inputs[13:], strict=True))
        ctx.kept_alive = None if inputs[-1] is None else LIVE_NEIGHBOURS[int(inputs[-1])]

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Outputs:
        y, hidden1, hidden2, x, *layers = ctx.saved_tensors
        dx = _image(x, *x.shape[1:]) if ctx.needs_input_grad[0] else None
        dweights = [gradient_for(*it) for it in zip(layers[:4], ctx.needs_input_grad[1:5], strict=True)]
        KERNELS.bottleneck_backward(
            **_views(dy=dy, x=x, y=y, hidden1=hidden1, hidden2=hidden2, dx=dx),
            **_layers("weight", layers[:4]),
            **_layers("scale", layers[4:]),
            **_layers("dweight", dweights),
            **ctx.settings,
        )
        return dx, *dweights, *[None] * 11


_bottleneck = differentiable(_Bottleneck)


def bottleneck(
    input: Tensor,
    weights: Sequence[Tensor],
    scales: Sequence[Tensor],
    biases: Sequence[Tensor],
    *,
    stride: int = 1,
    stride_in_middle: bool = False,
    neighbours: Neighbours | None = None,
) -> Tensor:
    """Returns the output of one of ResNet's bottleneck blocks, whose batch norms are frozen.

    Args:
        weights: Those of the 1 x 1, 3 x 3 and 1 x 1 convolutions, and of the shortcut's if it has one.
        scales: What each convolution's batch norm multiplies by. They get no gradient.
        biases: What it then adds, likewise.
        stride_in_middle: Gives the stride to the 3 x 3 convolution, as torchvision and timm do.
        neighbours: Makes the input one band of rows of a taller image. A weight's gradient is then this
            rank's share of the sum.
    """
    if not len(weights) == len(scales) == len(biases) or len(weights) not in (3, 4) or stride < 1:
        raise ArgumentError(
            "bottleneck needs 3 or 4 weights, as many scales and biases, and a positive stride"
        )
    _require_images("bottleneck", input=input, weight1=weights[0], weight2=weights[1], weight3=weights[2])
    for it in (*scales, *biases):
        refuse_gradient("bottleneck", "a scale or bias", it)

    absent = [None] * (4 - len(weights))
    vectors = map(_per_channel, (*scales, *absent, *biases, *absent))
    address = None if neighbours is None else neighbours.address
    y: Tensor = _bottleneck(
        narrowed(input), *map(narrowed, weights), *absent, *vectors, stride, stride_in_middle, address
    )
    return y

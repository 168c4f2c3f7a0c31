"""A convolution with its bias and ReLU. A bias or scale is [1, channels, 1, 1]. Results are channels-last."""

from collections.abc import Sequence

import torch
from torch import Tensor

from kiln.torch import conv2d
from kiln.torch._operators import NATIVE
from kiln.torch._tensors import channels_last_view

Tensors = Sequence[Tensor]


@torch.no_grad()
def forward(inputs: Tensors, padding: int, stride: int) -> list[Tensor]:
    x, weight, bias = inputs
    return [conv2d(x, weight, bias.flatten(), stride, padding, relu=True)]


@torch.no_grad()
def forward_no_relu(inputs: Tensors, padding: int, stride: int) -> list[Tensor]:
    x, weight, bias = inputs
    return [conv2d(x, weight, bias.flatten(), stride, padding)]


@torch.no_grad()
def forward_mask(inputs: Tensors, padding: int, stride: int) -> list[Tensor]:
    x, weight, bias, mask = inputs
    return [conv2d(x, weight, bias.flatten(), stride, padding, mask=mask, relu=True)]


@torch.no_grad()
def forward_cscale_cbias_relu(inputs: Tensors, padding: int, stride: int) -> Tensor:
    x, weight, scale, bias = inputs
    return conv2d(x, weight, bias.flatten(), stride, padding, scale=scale.flatten(), relu=True)


def _gradients(x: Tensor, weight: Tensor, y: Tensor | None, dy: Tensor, **arguments: object) -> list[Tensor]:
    dx, dweight = (torch.empty_like(it, memory_format=torch.channels_last) for it in (x, weight))
    images = {"x": x, "weight": weight, "y": y, "dy": dy, "dx": dx, "dweight": dweight}
    views = {name: channels_last_view(it) for name, it in images.items() if it is not None}
    NATIVE.conv2d_backward(**views, **arguments, relu=y is not None)
    return [dx, dweight]


def _with_bias(
    x: Tensor, weight: Tensor, y: Tensor | None, dy: Tensor, padding: int, stride: int
) -> list[Tensor]:
    dbias = x.new_empty(len(weight), dtype=torch.float32)
    return [
        *_gradients(x, weight, y, dy, dbias=dbias, padding=padding, stride=stride),
        dbias.view(1, -1, 1, 1),
    ]


def backward(inputs: Tensors, padding: int, stride: int) -> list[Tensor]:
    x, weight, y, dy = inputs
    return _with_bias(x, weight, y, dy, padding, stride)


def backward_no_relu(inputs: Tensors, padding: int, stride: int) -> list[Tensor]:
    x, weight, dy = inputs
    return _with_bias(x, weight, None, dy, padding, stride)


def backward_cscale_cbias_relu(inputs: Tensors, padding: int, stride: int) -> list[Tensor]:
    x, weight, scale, y, dy = inputs
    return _gradients(x, weight, y, dy, scale=scale.flatten(), padding=padding, stride=stride)

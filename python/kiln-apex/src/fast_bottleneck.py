"""Both passes of a bottleneck block. With `explicit_nhwc`, the shapes of tensors end in channels."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kiln import ops
from kiln.torch._tensors import channels_last_view


def _as_given(images: Sequence[Tensor], explicit_nhwc: bool) -> list[Tensor]:
    return [it if explicit_nhwc else it.permute(0, 3, 1, 2) for it in images]


def _channels_last(images: Sequence[Tensor], explicit_nhwc: bool) -> list[Tensor]:
    return [it.detach() if explicit_nhwc else channels_last_view(it.detach()) for it in images]


def forward(explicit_nhwc: bool, stride_1x1: int, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Takes x, three weights, their scales and biases, and then the shortcut's weight, scale and bias."""
    x, *weights = _channels_last([*inputs[:4], *inputs[10:11]], explicit_nhwc)
    layers = {
        "weight": weights,
        "scale": [*inputs[4:7], *inputs[11:12]],
        "bias": [*inputs[7:10], *inputs[12:13]],
    }
    arguments: dict[str, Any] = {
        f"{kind}{layer}": it if kind == "weight" else it.flatten()
        for kind, tensors in layers.items()
        for layer, it in enumerate(tensors, 1)
    }
    return _as_given(ops.bottleneck(x=x, stride=stride_1x1, **arguments), explicit_nhwc)


@torch.no_grad()
def backward(explicit_nhwc: bool, stride_1x1: int, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Returns the gradients of x and of each weight.

    It takes the first ten inputs of `forward`, the gradients at the third convolution and at the shortcut,
    both hidden images, and the shortcut's weight if it has one.
    """
    x, weight1, weight2, weight3 = _channels_last(inputs[:4], explicit_nhwc)
    dz3, dz4, hidden1, hidden2, *shortcut = _channels_last(inputs[10:], explicit_nhwc)
    scale1, scale2 = inputs[4].flatten(), inputs[5].flatten()

    dy, dweight3 = ops.conv2d_backward(dz3, hidden2, weight3, dx=True, dweight=True)
    dy, dweight2 = ops.conv2d_backward(
        dy, hidden1, weight2, hidden2, scale2, padding=1, relu=True, dx=True, dweight=True
    )
    dx, dweight1 = ops.conv2d_backward(
        dy, x, weight1, hidden1, scale1, stride=stride_1x1, relu=True, dx=True, dweight=True
    )
    dshortcut, *dweight4 = (
        ops.conv2d_backward(dz4, x, shortcut[0], stride=stride_1x1, dx=True, dweight=True)
        if shortcut
        else [dz4]
    )
    return _as_given([dx.add_(dshortcut), dweight1, dweight2, dweight3, *dweight4], explicit_nhwc)

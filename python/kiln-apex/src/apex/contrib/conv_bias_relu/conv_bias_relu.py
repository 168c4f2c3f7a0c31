"""The fused convolutions, as functions. A bias or scale is [1, channels, 1, 1]."""

from torch import Tensor

from _kiln_apex.functions import function_class
from kiln.torch import conv2d


def _with_bias(x: Tensor, weight: Tensor, bias: Tensor, padding: int, stride: int) -> Tensor:
    """Returns `conv(x, weight) + bias`."""
    return conv2d(x, weight, bias.flatten(), stride, padding)


def _with_relu(x: Tensor, weight: Tensor, bias: Tensor, padding: int, stride: int) -> Tensor:
    """Returns `relu(conv(x, weight) + bias)`."""
    return conv2d(x, weight, bias.flatten(), stride, padding, relu=True)


def _with_mask(x: Tensor, weight: Tensor, bias: Tensor, mask: Tensor, padding: int, stride: int) -> Tensor:
    """Returns `relu((conv(x, weight) + bias) * mask)`, for a mask of zeros and ones."""
    return conv2d(x, weight, bias.flatten(), stride, padding, mask=mask, relu=True)


def _with_frozen_scale(
    x: Tensor, weight: Tensor, scale: Tensor, bias: Tensor, padding: int, stride: int
) -> Tensor:
    """Returns `relu(conv(x, weight) * scale + bias)`. The scale and the bias get no gradient."""
    return conv2d(
        x, weight, bias.detach().flatten(), stride, padding, scale=scale.detach().flatten(), relu=True
    )


ConvBias_, ConvBias = function_class(_with_bias), _with_bias
ConvBiasReLU_, ConvBiasReLU = function_class(_with_relu), _with_relu
ConvBiasMaskReLU_, ConvBiasMaskReLU = function_class(_with_mask), _with_mask
ConvFrozenScaleBiasReLU_, ConvFrozenScaleBiasReLU = function_class(_with_frozen_scale), _with_frozen_scale

"""The norms as functions and modules. A mixed form's result has the type of the weight.

They run PyTorch's own operators on the CPU, in float64, and when they are traced, scripted or compiled.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.autograd import Function

from _kiln_apex.devices import suits_kernels
from apex._autocast_utils import _cast_if_autocast_enabled
from apex.normalization._functions import (
    FusedLayerNormAffineFunction,
    FusedLayerNormAffineMixedDtypesFunction,
    FusedLayerNormFunction,
    FusedRMSNormAffineFunction,
    FusedRMSNormAffineMixedDtypesFunction,
    FusedRMSNormFunction,
    Shape,
)


def _run(
    function: type[Function],
    tensors: tuple[Tensor, ...],
    *settings: Any,
    is_rms: bool = False,
    is_mixed: bool = False,
) -> Tensor:
    """Runs a function's kernels, or else its formula. Both give a result of the same type."""
    tensors = _cast_if_autocast_enabled(*tensors)
    if suits_kernels(tensors[0]):
        return function.apply(*tensors, *settings)  # type: ignore[no-any-return]

    input, (weight, bias), (shape, eps, _) = tensors[0], (*tensors[1:], None, None)[:2], settings
    if is_rms:
        y = manual_rms_norm(input, list(shape), weight, eps)
    else:
        y = manual_layer_norm(input, list(shape), weight, bias, eps)
    return y.to(tensors[1 if is_mixed else 0].dtype)


def manual_layer_norm(
    input: Tensor, normalized_shape: list[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    """Returns the layer norm in the wider of the input's and the weight's types."""
    if weight is not None and bias is not None and weight.dtype != input.dtype:
        dtype = torch.promote_types(input.dtype, weight.dtype)
        input, weight, bias = input.to(dtype), weight.to(dtype), bias.to(dtype)
    return nn.functional.layer_norm(input, normalized_shape, weight, bias, eps)


def manual_rms_norm(input: Tensor, normalized_shape: list[int], weight: Tensor | None, eps: float) -> Tensor:
    """Returns the RMS norm in the weight's type, or without a weight in the input's."""
    x = input.to(torch.promote_types(input.dtype, torch.float32))
    axes = [-1 - it for it in range(len(normalized_shape))]
    y = x * torch.rsqrt(x.pow(2).mean(axes, keepdim=True) + eps)
    return y.to(input.dtype) if weight is None else (y * weight).to(weight.dtype)


def fused_layer_norm(
    input: Tensor, normalized_shape: Shape, eps: float = 1e-6, memory_efficient: bool = False
) -> Tensor:
    return _run(FusedLayerNormFunction, (input,), normalized_shape, eps, memory_efficient)


def fused_layer_norm_affine(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    normalized_shape: Shape,
    eps: float = 1e-6,
    memory_efficient: bool = False,
) -> Tensor:
    return _run(FusedLayerNormAffineFunction, (input, weight, bias), normalized_shape, eps, memory_efficient)


def mixed_dtype_fused_layer_norm_affine(
    input: Tensor,
    weight: Tensor,
    bias: Tensor,
    normalized_shape: Shape,
    eps: float = 1e-6,
    memory_efficient: bool = False,
) -> Tensor:
    return _run(
        FusedLayerNormAffineMixedDtypesFunction,
        (input, weight, bias),
        normalized_shape,
        eps,
        memory_efficient,
        is_mixed=True,
    )


def fused_rms_norm(
    input: Tensor, normalized_shape: Shape, eps: float = 1e-6, memory_efficient: bool = False
) -> Tensor:
    return _run(FusedRMSNormFunction, (input,), normalized_shape, eps, memory_efficient, is_rms=True)


def fused_rms_norm_affine(
    input: Tensor, weight: Tensor, normalized_shape: Shape, eps: float = 1e-6, memory_efficient: bool = False
) -> Tensor:
    # T5 of `transformers` takes this norm unasked, and has it narrow a float32 input.
    if input.dtype == torch.float32 and weight.dtype in (torch.float16, torch.bfloat16):
        return mixed_dtype_fused_rms_norm_affine(input, weight, normalized_shape, eps, memory_efficient)
    return _run(
        FusedRMSNormAffineFunction, (input, weight), normalized_shape, eps, memory_efficient, is_rms=True
    )


def mixed_dtype_fused_rms_norm_affine(
    input: Tensor, weight: Tensor, normalized_shape: Shape, eps: float = 1e-6, memory_efficient: bool = False
) -> Tensor:
    return _run(
        FusedRMSNormAffineMixedDtypesFunction,
        (input, weight),
        normalized_shape,
        eps,
        memory_efficient,
        is_rms=True,
        is_mixed=True,
    )


class _Norm(nn.Module):
    _parameter_names: tuple[str, ...]
    if TYPE_CHECKING:  # TorchScript would hold a parameter of None to these types.
        weight: Tensor
        bias: Tensor

    def __init__(
        self,
        normalized_shape: int | Shape,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        memory_efficient: bool = False,
    ) -> None:
        super().__init__()
        self.normalized_shape = torch.Size(
            normalized_shape if isinstance(normalized_shape, Iterable) else [normalized_shape]
        )
        self.eps, self.elementwise_affine, self.memory_efficient = eps, elementwise_affine, memory_efficient
        for name in self._parameter_names:
            self.register_parameter(
                name, nn.Parameter(torch.empty(self.normalized_shape)) if elementwise_affine else None
            )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for name in self._parameter_names if self.elementwise_affine else ():
            nn.init.constant_(getattr(self, name), float(name == "weight"))

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, eps={self.eps}, elementwise_affine={self.elementwise_affine}"


class FusedLayerNorm(_Norm):
    """A layer norm. If it is `memory_efficient`, the backward pass keeps the output instead of the input."""

    _parameter_names = ("weight", "bias")

    def forward(self, input: Tensor) -> Tensor:
        if torch.jit.is_scripting():
            return manual_layer_norm(input, list(self.normalized_shape), self.weight, self.bias, self.eps)
        settings = self.normalized_shape, self.eps, self.memory_efficient
        if self.elementwise_affine:
            return fused_layer_norm_affine(input, self.weight, self.bias, *settings)
        return fused_layer_norm(input, *settings)


class FusedRMSNorm(_Norm):
    """An RMS norm, with the arguments of `FusedLayerNorm`."""

    _parameter_names = ("weight",)

    def forward(self, input: Tensor) -> Tensor:
        if torch.jit.is_scripting():
            return manual_rms_norm(input, list(self.normalized_shape), self.weight, self.eps)
        settings = self.normalized_shape, self.eps, self.memory_efficient
        if self.elementwise_affine:
            return fused_rms_norm_affine(input, self.weight, *settings)
        return fused_rms_norm(input, *settings)


class _Mixed(_Norm):
    def __init__(
        self,
        normalized_shape: int | Shape,
        eps: float = 1e-5,
        *,
        memory_efficient: bool = False,
        **kwargs: Any,
    ) -> None:
        if not kwargs.get("elementwise_affine", True):
            raise RuntimeError(
                f"{type(self).__name__} takes its type from its weight, and so must be elementwise_affine"
            )
        super().__init__(normalized_shape, eps, True, memory_efficient)


class MixedFusedLayerNorm(_Mixed, FusedLayerNorm):
    """A layer norm whose result has the type of its weight."""

    def forward(self, input: Tensor) -> Tensor:
        if torch.jit.is_scripting():
            return manual_layer_norm(
                input, list(self.normalized_shape), self.weight, self.bias, self.eps
            ).type_as(self.weight)
        settings = self.normalized_shape, self.eps, self.memory_efficient
        return mixed_dtype_fused_layer_norm_affine(input, self.weight, self.bias, *settings)


class MixedFusedRMSNorm(_Mixed, FusedRMSNorm):
    """An RMS norm whose result has the type of its weight."""

    def forward(self, input: Tensor) -> Tensor:
        if torch.jit.is_scripting():
            return manual_rms_norm(input, list(self.normalized_shape), self.weight, self.eps).type_as(
                self.weight
            )
        settings = self.normalized_shape, self.eps, self.memory_efficient
        return mixed_dtype_fused_rms_norm_affine(input, self.weight, *settings)

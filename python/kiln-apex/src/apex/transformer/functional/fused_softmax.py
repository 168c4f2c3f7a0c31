"""The softmax of attention scores, which are [batch, heads, queries, keys]. A mask is True where it hides."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

import kiln.torch
from _kiln_apex.functions import function_class
from apex.transformer.enums import AttnMaskType
from kiln.torch._dense import narrowed
from scaled_masked_softmax_cuda import get_batch_per_block

MaskFunction = Callable[[Tensor, Tensor], Tensor]


def _softmax(inputs: Tensor, mask: Tensor | None, scale: float, causal: bool = False) -> Tensor:
    x = narrowed(inputs)
    return kiln.torch.softmax(x, -1, x.dtype, scale=float(scale), mask=mask, causal=causal)


def scaled_masked_softmax(inputs: Tensor, mask: Tensor | None, scale: float) -> Tensor:
    return _softmax(inputs, mask, scale)


def scaled_upper_triang_masked_softmax(inputs: Tensor, _: object, scale: float) -> Tensor:
    if inputs.shape[-2] != inputs.shape[-1]:
        raise ValueError(
            f"a causal mask needs as many queries as keys, but the shape is {list(inputs.shape)}"
        )
    return _softmax(inputs, None, scale, causal=True)


generic_scaled_masked_softmax = scaled_masked_softmax
ScaledMaskedSoftmax = GenericScaledMaskedSoftmax = function_class(scaled_masked_softmax)
ScaledSoftmax = function_class(lambda inputs, scale: _softmax(inputs, None, scale))
ScaledUpperTriangMaskedSoftmax = function_class(
    lambda inputs, scale: scaled_upper_triang_masked_softmax(inputs, None, scale)
)


class FusedScaleMaskSoftmax(nn.Module):
    """Scales, masks and takes the softmax, in one kernel wherever Apex does so.

    Elsewhere it calls `mask_func`, which may differ from the kernel: a causal kernel does not read the mask.
    """

    get_batch_per_block = staticmethod(get_batch_per_block)

    def __init__(
        self,
        input_in_fp16: bool,
        input_in_bf16: bool,
        attn_mask_type: AttnMaskType,
        scaled_masked_softmax_fusion: bool,
        mask_func: MaskFunction,
        softmax_in_fp32: bool,
        scale: float | None,
    ) -> None:
        super().__init__()
        if input_in_fp16 and input_in_bf16:
            raise RuntimeError("input_in_fp16 and input_in_bf16 cannot both be set")
        if scale is not None and not softmax_in_fp32:
            raise RuntimeError("a scale needs softmax_in_fp32")
        if scaled_masked_softmax_fusion and not isinstance(attn_mask_type, AttnMaskType):
            raise ValueError(
                f"attn_mask_type is {attn_mask_type!r}, but must be one of apex.transformer.AttnMaskType"
            )
        self.input_in_fp16, self.input_in_bf16 = input_in_fp16, input_in_bf16
        self.input_in_float16 = input_in_fp16 or input_in_bf16
        self.attn_mask_type, self.scaled_masked_softmax_fusion = attn_mask_type, scaled_masked_softmax_fusion
        self.mask_func, self.softmax_in_fp32, self.scale = mask_func, softmax_in_fp32, scale

    def forward(self, input: Tensor, mask: Tensor | None) -> Tensor:
        if input.dim() != 4:
            raise ValueError(
                f"input has the shape {list(input.shape)}, but must be [batch, heads, queries, keys]"
            )
        if self.is_kernel_available(mask, *input.shape):
            return self.forward_fused_softmax(input, mask)
        return self.forward_torch_softmax(input, mask)

    def is_kernel_available(self, mask: Tensor | None, b: int, np: int, sq: int, sk: int) -> bool:
        if not (self.scaled_masked_softmax_fusion and self.input_in_float16 and 16 < sk <= 16384):
            return False
        rows = b * np if self.attn_mask_type == AttnMaskType.causal else sq
        return sq % 4 == sk % 4 == b * np % 4 == rows % self.get_batch_per_block(sq, sk, b, np) == 0

    def forward_fused_softmax(self, input: Tensor, mask: Tensor | None) -> Tensor:
        is_causal = self.attn_mask_type == AttnMaskType.causal
        function = scaled_upper_triang_masked_softmax if is_causal else scaled_masked_softmax
        return function(input, mask, 1.0 if self.scale is None else self.scale)

    def forward_torch_softmax(self, input: Tensor, mask: Tensor | None) -> Tensor:
        widens = self.input_in_float16 and self.softmax_in_fp32
        x = input.float() if widens else input
        x = x if self.scale is None else x * self.scale
        y = torch.softmax(x if mask is None else self.mask_func(x, mask), -1)
        return y.to(torch.float16 if self.input_in_fp16 else torch.bfloat16) if widens else y


class GenericFusedScaleMaskSoftmax(FusedScaleMaskSoftmax):
    """Uses the kernel for scores of any shape."""

    def __init__(
        self,
        input_in_fp16: bool,
        input_in_bf16: bool,
        scaled_masked_softmax_fusion: bool,
        mask_func: MaskFunction,
        softmax_in_fp32: bool,
        scale: float | None,
    ) -> None:
        settings = scaled_masked_softmax_fusion, mask_func, softmax_in_fp32, scale
        super().__init__(input_in_fp16, input_in_bf16, AttnMaskType.padding, *settings)

    def is_kernel_available(self, mask: Tensor | None, b: int, np: int, sq: int, sk: int) -> bool:
        return self.scaled_masked_softmax_fusion and sk > 0

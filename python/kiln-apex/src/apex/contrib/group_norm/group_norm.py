"""Group norm of any layout, and any number of channels and groups. Its result has the input's type."""

import torch
from torch import Tensor, nn

from _kiln_apex import devices
from kiln.torch._channel_norm import group_norm_as_given


def _has_silu(act: str | None) -> bool:
    if (act or "silu").lower() not in ("silu", "swish"):
        raise ValueError(f"act is {act!r}, but must be 'silu', 'swish' or None")
    return bool(act)


def get_cc_and_sm_count(device_index: int) -> tuple[tuple[int, int], int]:
    gpu = torch.cuda.get_device_properties(device_index)
    return (gpu.major, gpu.minor), gpu.multi_processor_count


def torch_group_norm(
    x: Tensor, g: int, w: Tensor | None, b: Tensor | None, eps: float, act: str | None = ""
) -> Tensor:
    y = nn.functional.group_norm(x if w is None else x.to(w.dtype), g, w, b, eps)
    return (nn.functional.silu(y) if _has_silu(act) else y).to(x.dtype)


def cuda_group_norm_nhwc_one_pass(
    x: Tensor, G: int, weight: Tensor | None, bias: Tensor | None, eps: float, act: str | None = None
) -> Tensor:
    """kiln chooses the number of passes itself."""
    y: Tensor = group_norm_as_given(x, weight, bias, G, eps, _has_silu(act))
    return y


cuda_group_norm_nhwc_two_pass = cuda_group_norm_v2_nhwc = cuda_group_norm_nhwc_one_pass


class GroupNorm(nn.Module):
    """`torch.nn.GroupNorm`, and then `act`."""

    weight: Tensor | None
    bias: Tensor | None

    GN_V2_SUPPORTED_LOWER_BOUND_SM_COUNT: dict[tuple[int, int], int] = {}
    """Lists the GPUs that get a second kind of kernel, which kiln has for none."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        act: str | None = None,
    ) -> None:
        super().__init__()
        if num_channels % num_groups != 0:
            raise ValueError(
                f"num_channels is {num_channels}, but must be a multiple of num_groups, which is {num_groups}"
            )
        self.num_groups, self.num_channels, self.eps, self.affine = num_groups, num_channels, eps, affine
        self.act = act.lower() if act and _has_silu(act) else act
        for name in ("weight", "bias"):
            self.register_parameter(
                name, nn.Parameter(torch.empty(num_channels, device=device, dtype=dtype)) if affine else None
            )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.weight is not None and self.bias is not None:
            nn.init.ones_(self.weight)
            nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        is_fused = devices.is_on_gpu(input) and input.dtype != torch.float64
        function = cuda_group_norm_nhwc_one_pass if is_fused else torch_group_norm
        return function(input, self.num_groups, self.weight, self.bias, self.eps, self.act)

    def extra_repr(self) -> str:
        return f"{self.num_groups}, {self.num_channels}, eps={self.eps}, affine={self.affine}, act={self.act}"

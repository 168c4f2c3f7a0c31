"""The modules `Bottleneck` and `SpatialBottleneck`."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

import kiln.torch
from apex.contrib.bottleneck.halo_exchangers import HaloExchanger

Tensors = Sequence[Tensor]


class FrozenBatchNorm2d(nn.Module):
    """A batch norm whose statistics and parameters are fixed. It has no epsilon."""

    weight: Tensor
    bias: Tensor
    running_mean: Tensor
    running_var: Tensor

    def __init__(self, n: int) -> None:
        super().__init__()
        for name, start in (("weight", 1.0), ("bias", 0.0), ("running_mean", 0.0), ("running_var", 1.0)):
            self.register_buffer(name, torch.full((n,), start))

    def get_scale_bias(self, nhwc: bool) -> tuple[Tensor, Tensor]:
        scale = self.running_var.rsqrt().mul_(self.weight)
        shape = (1, 1, 1, -1) if nhwc else (1, -1, 1, 1)
        return scale.view(shape), torch.addcmul(self.bias, self.running_mean, scale, value=-1).view(shape)

    def forward(self, x: Tensor) -> Tensor:
        scale, bias = self.get_scale_bias(False)
        return x * scale + bias


class Bottleneck(nn.Module):
    """Has its stride on the first convolution. `use_cudnn` chooses kiln's kernels over PyTorch's.

    With `explicit_nhwc`, the images and the weights have their channels last in shape.
    """

    def __init__(
        self,
        in_channels: int,
        bottleneck_channels: int,
        out_channels: int,
        stride: int = 1,
        groups: int = 1,
        dilation: int = 1,
        norm_func: None = None,
        use_cudnn: bool = False,
        explicit_nhwc: bool = False,
    ) -> None:
        super().__init__()
        if (groups, dilation, norm_func) != (1, 1, None):
            raise RuntimeError("a Bottleneck has no groups, no dilation, and no norm but a frozen batch norm")
        self.stride, self.use_cudnn, self.explicit_nhwc = stride, use_cudnn, explicit_nhwc
        self.w_scale: Tensors | None = None
        self.w_bias: Tensors | None = None

        # The layers are made in Apex's order, so that a seed gives the same weights.
        self.downsample = None
        if stride != 1 or in_channels != out_channels:
            shortcut = nn.Conv2d(in_channels, out_channels, 1, stride, bias=False)
            self.downsample = nn.Sequential(shortcut, FrozenBatchNorm2d(out_channels))
        self.conv1 = nn.Conv2d(in_channels, bottleneck_channels, 1, stride, bias=False)
        self.conv2 = nn.Conv2d(bottleneck_channels, bottleneck_channels, 3, padding=1, bias=False)
        self.conv3 = nn.Conv2d(bottleneck_channels, out_channels, 1, bias=False)
        self.relu = nn.ReLU(inplace=True)
        self.bn1, self.bn2, self.bn3 = map(
            FrozenBatchNorm2d, (bottleneck_channels, bottleneck_channels, out_channels)
        )
        for weight in self.w_conv:
            nn.init.kaiming_uniform_(weight, a=1)
            if explicit_nhwc:
                weight.data = weight.data.permute(0, 2, 3, 1).contiguous()

    @property
    def w_conv(self) -> list[Any]:
        return [it.weight for it in (self.conv1, self.conv2, self.conv3, *list(self.downsample or ())[:1])]

    def _folded_norms(self) -> tuple[Tensors, Tensors]:
        norms: list[Any] = [self.bn1, self.bn2, self.bn3, *list(self.downsample or ())[1:]]
        scales, biases = zip(*(it.get_scale_bias(self.explicit_nhwc) for it in norms), strict=True)
        return scales, biases

    def get_scale_bias_callable(self) -> Callable[[], None]:
        """Stops each call from folding the batch norms anew, and returns a function that does so in place."""
        self.w_scale, self.w_bias = scales, biases = self._folded_norms()

        def fold_again() -> None:
            new_scales, new_biases = self._folded_norms()
            torch._foreach_copy_([*scales, *biases], [*new_scales, *new_biases])

        return fold_again

    def _fused(self, x: Tensor, weights: Tensors, scales: Tensors, biases: Tensors) -> Tensor:
        return kiln.torch.bottleneck(x, weights, scales, biases, stride=self.stride)

    def _unfused(self, x: Tensor) -> Tensor:
        hidden = self.relu(self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x))))))
        y: Tensor = self.relu(self.bn3(self.conv3(hidden)) + (self.downsample(x) if self.downsample else x))
        return y

    def forward(self, x: Tensor) -> Tensor:
        if not self.use_cudnn:
            if self.explicit_nhwc:
                raise RuntimeError("explicit_nhwc needs use_cudnn")
            return self._unfused(x)

        scales, biases = (self.w_scale, self.w_bias) if self.w_scale and self.w_bias else self._folded_norms()
        x, *weights = (it.permute(0, 3, 1, 2) if self.explicit_nhwc else it for it in (x, *self.w_conv))
        y = self._fused(x, weights, [it.flatten() for it in scales], [it.flatten() for it in biases])
        return y.permute(0, 2, 3, 1) if self.explicit_nhwc else y


class _WithHalos(torch.autograd.Function):
    """Puts the neighbours' rows above and below an image, through any exchanger."""

    @staticmethod
    def swap(exchanger: HaloExchanger, image: Tensor) -> list[Tensor]:
        edges = [image[:, :, it].unsqueeze(2) for it in (0, -1)]
        halos = exchanger.left_right_halo_exchange(*(it.permute(0, 2, 3, 1).contiguous() for it in edges))
        return [it.permute(0, 3, 1, 2) for it in halos or ()]

    @staticmethod
    def forward(ctx: Any, exchanger: HaloExchanger, image: Tensor) -> Tensor:
        ctx.exchanger = exchanger
        above, below = _WithHalos.swap(exchanger, image)
        return torch.cat([above, image, below], 2)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        above, below = _WithHalos.swap(ctx.exchanger, gradient)
        own = gradient[:, :, 1:-1].clone()
        own[:, :, :1] += above
        own[:, :, -1:] += below
        return None, own


class SpatialBottleneck(Bottleneck):
    """Takes one band of an image's rows.

    `spatial_parallel_args` are the size of the group, the rank in it, a communicator, the halo exchanger, a
    method and whether to delay. Only the size and the exchanger matter, since all methods give one result.
    """

    def __init__(
        self,
        in_channels: int,
        bottleneck_channels: int,
        out_channels: int,
        stride: int = 1,
        groups: int = 1,
        dilation: int = 1,
        norm_func: None = None,
        use_cudnn: bool = False,
        explicit_nhwc: bool = False,
        spatial_parallel_args: Sequence[Any] | None = None,
    ) -> None:
        super().__init__(
            in_channels,
            bottleneck_channels,
            out_channels,
            stride,
            groups,
            dilation,
            norm_func,
            use_cudnn,
            explicit_nhwc,
        )
        self.spatial_parallel_args = spatial_parallel_args or (1, 0, None, None, 0, False)

    def _unfused(self, x: Tensor) -> Tensor:
        if self.spatial_parallel_args[0] > 1:
            raise RuntimeError("a block that is split across ranks needs use_cudnn")
        return super()._unfused(x)

    def _fused(self, x: Tensor, weights: Tensors, scales: Tensors, biases: Tensors) -> Tensor:
        group_size, _, _, exchanger, *_ = self.spatial_parallel_args
        if group_size == 1:
            return super()._fused(x, weights, scales, biases)
        if isinstance(exchanger, HaloExchanger) and (neighbours := exchanger.neighbours()) is not None:
            return kiln.torch.bottleneck(
                x, weights, scales, biases, stride=self.stride, neighbours=neighbours
            )
        if x.shape[2] % self.stride != 0:
            raise kiln.ArgumentError(f"a band has {x.shape[2]} rows, but must have a multiple of the stride")

        def layer(index: int, image: Tensor, **options: Any) -> Tensor:
            return kiln.torch.conv2d(image, weights[index], biases[index], scale=scales[index], **options)

        hidden = _WithHalos.apply(exchanger, layer(0, x, stride=self.stride, relu=True))
        shortcut = layer(3, x, stride=self.stride) if self.downsample else x
        return layer(2, layer(1, hidden, padding=(0, 1), relu=True), residual=shortcut, relu=True)

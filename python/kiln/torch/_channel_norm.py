"""Batch norm and group norm. Their results keep the input's memory format."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from kiln._errors import ArgumentError
from kiln.torch._differentiable import Context, Kernels, Outputs, Passes, differentiable
from kiln.torch._operators import KERNELS
from kiln.torch._tensors import gradient_for, widened


def _count_channels(function: str, input: Tensor) -> int:
    if input.dim() < 2:
        raise ArgumentError(
            f"{function}: input has the shape {list(input.shape)}, but must have a batch and channels"
        )
    return input.shape[1]


def _summed_over(group: str, tensor: Tensor) -> Tensor:
    """These operators, unlike `all_reduce`, take a group by its name and can be traced."""
    collectives = torch.ops._c10d_functional
    total: Tensor = collectives.wait_tensor(collectives.all_reduce(tensor, "sum", group))
    return total


class BatchNormPasses(Passes):
    """With more `ranks` than one, the statistics are those of the process group with the name `group`."""

    name = "batch_norm"
    spellings = {"x": "input", "running_variance": "running_var"}

    @staticmethod
    def forward(
        kernels: Kernels,
        saves: bool,
        x: Tensor,
        residual: Tensor | None,
        weight: Tensor | None,
        bias: Tensor | None,
        running_mean: Tensor | None,
        running_var: Tensor | None,
        training: bool,
        momentum: float,
        eps: float,
        relu: bool,
        group: str,
        rank: int,
        ranks: int,
    ) -> Outputs:
        channels = _count_channels("batch_norm", x)
        y = torch.empty_like(x)
        mean = x.new_empty(channels, dtype=torch.float32)
        rstd = torch.empty_like(mean)
        tensors = {
            "x": x,
            "residual": residual,
            "weight": weight,
            "bias": bias,
            "y": y,
            "mean": mean,
            "rstd": rstd,
        }
        running = {"running_mean": running_mean, "running_variance": running_var, "momentum": momentum}
        arguments = {**tensors, **running, "training": training, "eps": eps, "relu": relu}

        if ranks == 1:
            kernels.batch_norm(**arguments)
        else:
            # Adding zeros gathers the records exactly, and every backend can add.
            records = mean.new_zeros(ranks, 2 * channels + 1)
            kernels.batch_norm_statistics(**arguments, record=records[rank])
            kernels.batch_norm_merge(**arguments, records=_summed_over(group, records))
            kernels.batch_norm_apply(**arguments)
        return y, mean, rstd

    @staticmethod
    def updated(inputs: tuple[Any, ...]) -> list[int]:
        running, training = (4, 5), inputs[6]
        return [it for it in running if training and inputs[it] is not None]

    @staticmethod
    def save(ctx: Context, inputs: tuple[Any, ...], outputs: Outputs) -> None:
        x, residual, weight, bias, _, _, ctx.training, _, _, ctx.relu, ctx.group, _, ctx.ranks = inputs
        ctx.save_for_backward(x, residual if ctx.relu else None, weight, bias, *outputs[1:3])

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Outputs:
        x, residual, weight, bias, mean, rstd = ctx.saved_tensors
        needs = ctx.needs_input_grad
        dx, dresidual = gradient_for(x, needs[0]), gradient_for(x, needs[1] and ctx.relu)
        dweight, dbias = gradient_for(weight, needs[2]), gradient_for(bias, needs[3])
        saved = {"x": x, "weight": weight, "bias": bias, "mean": mean, "rstd": rstd, "residual": residual}
        results = {"dx": dx, "dresidual": dresidual, "dweight": dweight, "dbias": dbias}
        arguments = {"dy": dy, **saved, **results, "training": ctx.training, "relu": ctx.relu}

        if ctx.ranks == 1:
            KERNELS.batch_norm_backward(**arguments)
        else:
            record = mean.new_empty(2 * x.shape[1] + 1)
            KERNELS.batch_norm_backward_reduce(**arguments, record=record)
            KERNELS.batch_norm_backward_apply(**arguments, records=_summed_over(ctx.group, record))
        return dx, dy if needs[1] and not ctx.relu else dresidual, dweight, dbias, *[None] * 9


_batch_norm = differentiable(BatchNormPasses)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    residual: Tensor | None = None,
    relu: bool = False,
    process_group: "dist.ProcessGroup | None" = None,
) -> Tensor:
    """Works like PyTorch's `batch_norm`, and can then add a `residual` and apply a ReLU.

    With a `process_group`, training uses the statistics of all its ranks, whose batches may differ in size.
    """
    group = process_group if training else None
    ranks = ("", 0, 1) if group is None else (group.group_name, group.rank(), group.size())
    y: Tensor = _batch_norm(
        input, residual, weight, bias, running_mean, running_var, training, momentum, eps, relu, *ranks
    )
    return y


class _GroupNormPasses(Passes):
    name = "group_norm"
    spellings = {"x": "input", "groups": "num_groups"}

    @staticmethod
    def forward(
        kernels: Kernels,
        saves: bool,
        x: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        groups: int,
        eps: float,
        silu: bool,
    ) -> Outputs:
        y = torch.empty_like(x)
        mean = x.new_empty((x.shape[0], max(groups, 0)), dtype=torch.float32) if saves else None
        rstd = None if mean is None else torch.empty_like(mean)
        kernels.group_norm(
            x=x, weight=weight, bias=bias, y=y, mean=mean, rstd=rstd, groups=groups, eps=eps, silu=silu
        )
        return y, mean, rstd

    @staticmethod
    def save(ctx: Context, inputs: tuple[Any, ...], outputs: Outputs) -> None:
        *tensors, ctx.groups, _, ctx.silu = inputs
        ctx.save_for_backward(*tensors, *outputs[1:])

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Outputs:
        x, weight, bias, mean, rstd = ctx.saved_tensors
        needs = ctx.needs_input_grad
        dx, dweight, dbias = map(gradient_for, (x, weight, bias), needs)
        saved = {"x": x, "weight": weight, "bias": bias, "mean": mean, "rstd": rstd}
        KERNELS.group_norm_backward(
            dy=dy, **saved, dx=dx, dweight=dweight, dbias=dbias, groups=ctx.groups, silu=ctx.silu
        )
        return dx, dweight, dbias, None, None, None


group_norm_as_given = differentiable(_GroupNormPasses)
"""Takes the inputs of the forward pass, and converts none of them under autocast."""


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    silu: bool = False,
) -> Tensor:
    """Works like PyTorch's `group_norm`, and can then apply a SiLU."""
    _count_channels("group_norm", input)
    y: Tensor = group_norm_as_given(widened(input), weight, bias, num_groups, eps, silu)
    return y


class GroupNorm(nn.GroupNorm):
    """`torch.nn.GroupNorm` on kiln's kernels. With `silu=True` it also applies a SiLU."""

    silu = False

    def __init__(self, *arguments: Any, silu: bool = False, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.silu = silu

    def forward(self, input: Tensor) -> Tensor:
        return group_norm(input, self.num_groups, self.weight, self.bias, self.eps, silu=self.silu)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, silu={self.silu}"


class BatchNormBase(_BatchNorm):
    """Keeps the statistics as PyTorch's modules do. A subclass may share them with a group of ranks."""

    def _group(self) -> "dist.ProcessGroup | None":
        return None

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)  # type: ignore[no-untyped-call]
        return self._normalise(input)

    def _normalise(self, input: Tensor, residual: Tensor | None = None, relu: bool = False) -> Tensor:
        count = self.num_batches_tracked if self.training and self.track_running_stats else None
        momentum = self.momentum
        if momentum is None:  # The running statistics are then the average of all batches.
            momentum = 0.0 if count is None else 1 / (int(count) + 1)

        uses_running = self.track_running_stats or not self.training
        y = batch_norm(
            input,
            self.running_mean if uses_running else None,
            self.running_var if uses_running else None,
            self.weight,
            self.bias,
            self.training or self.running_mean is None,
            momentum,
            self.eps,
            residual=residual,
            relu=relu,
            process_group=self._group(),
        )
        if count is not None:
            count.add_(1)
        return y


class BatchNorm1d(BatchNormBase, nn.BatchNorm1d):
    """`torch.nn.BatchNorm1d` on kiln's kernels."""


class BatchNorm2d(BatchNormBase, nn.BatchNorm2d):
    """`torch.nn.BatchNorm2d` on kiln's kernels."""


class BatchNorm3d(BatchNormBase, nn.BatchNorm3d):
    """`torch.nn.BatchNorm3d` on kiln's kernels."""


class SyncBatchNorm(BatchNormBase, nn.SyncBatchNorm):
    """`torch.nn.SyncBatchNorm` on kiln's kernels."""

    def _group(self) -> "dist.ProcessGroup | None":
        if self.training and dist.is_available() and dist.is_initialized():
            return self.process_group or dist.group.WORLD
        return None

"""Batch norm in groups of neighbouring ranks, which exchange their statistics through `torch.distributed`."""

import functools
from types import SimpleNamespace
from typing import Any

import torch.distributed as dist
from torch import Tensor
from torch.nn import functional

from _kiln_apex import devices
from kiln.torch._channel_norm import BatchNormBase, BatchNormPasses
from kiln.torch._differentiable import Outputs
from kiln.torch._operators import NATIVE


@functools.cache
def _group_within(world: "dist.ProcessGroup", size: int) -> "dist.ProcessGroup":
    if size < 1 or world.size() % size != 0:
        raise ValueError(f"the group has {size} ranks, which must divide the world's {world.size()}")
    group: dist.ProcessGroup = dist.new_subgroups(size)[0] if size < world.size() else world
    return group


def neighbours(size: int) -> "dist.ProcessGroup":
    """Returns this rank's group. The first call for a size must be made by all ranks."""
    if dist.group.WORLD is None:
        raise RuntimeError(
            f"a batch norm over {size} ranks needs torch.distributed.init_process_group() first"
        )
    return _group_within(dist.group.WORLD, size)


def group_of(size: int) -> "dist.ProcessGroup | None":
    """Returns `neighbours`, or None for a rank that is alone, and so needs no process group."""
    return None if size == 1 else neighbours(size)


class FusedBatchNorm(BatchNormBase):
    """The base of Apex's batch norms."""

    def _run(self, x: Tensor, z: Tensor | None, has_channels_last: bool, relu: bool) -> Tensor:
        if has_channels_last:
            return self._run(x.movedim(-1, 1), None if z is None else z.movedim(-1, 1), False, relu).movedim(
                1, -1
            )
        if self.training or self.running_mean is None or devices.suits_kernels(x):
            return self._normalise(x, z, relu)

        # A trained model can be exported, or run on the CPU.
        y = functional.batch_norm(
            x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
        )
        y = y if z is None else y + z
        return y.relu() if relu else y


def _ranks(size: int) -> tuple[str, int, int]:
    group = group_of(size)
    return ("", 0, 1) if group is None else (group.group_name, group.rank(), size)


def forward(
    x: Tensor,
    z: Tensor | None,
    tensors: tuple[Tensor, ...],
    momentum: float,
    eps: float,
    relu: bool,
    size: int,
) -> Tensor:
    """`tensors` has the weight, the bias, the running statistics and, in training, room for the batch's."""
    weight, bias, running_mean, running_var, *rooms = tensors
    inputs = x, z, weight, bias, running_mean, running_var, bool(rooms), momentum, eps, relu
    y, *statistics = BatchNormPasses.forward(NATIVE, True, *inputs, *_ranks(size if rooms else 1))
    for room, statistic in zip(rooms, statistics, strict=False):
        assert statistic is not None
        room.data.copy_(statistic)
    assert y is not None
    return y


def backward(
    dy: Tensor, x: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, rstd: Tensor, relu: bool, size: int
) -> Outputs:
    """Returns dx, and this rank's share of dweight and dbias."""
    name, _, ranks = _ranks(size)
    context: Any = SimpleNamespace(training=True, relu=relu, group=name, ranks=ranks)
    context.saved_tensors, context.needs_input_grad = (
        (x, None, weight, bias, mean, rstd),
        (True, False, True, True),
    )
    dx, _, dweight, dbias, *_ = BatchNormPasses.backward(context, dy)
    return dx, dweight, dbias

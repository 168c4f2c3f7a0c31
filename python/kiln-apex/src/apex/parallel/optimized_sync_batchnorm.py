"""The module `SyncBatchNorm`."""

from typing import Optional

import torch.distributed as dist
from torch import Tensor

from _kiln_apex.batch_norm import FusedBatchNorm

ProcessGroup = Optional["dist.ProcessGroup"]


class SyncBatchNorm(FusedBatchNorm):
    """A batch norm with the statistics of all ranks of `process_group`, which by default is the world.

    With `channel_last`, the channels are the input's last axis. `z` is added before the optional ReLU.
    """

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: ProcessGroup = None,
        channel_last: bool = False,
        fuse_relu: bool = False,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats)
        self.process_group, self.channel_last, self.fuse_relu = process_group, channel_last, fuse_relu

    def _specify_process_group(self, process_group: ProcessGroup) -> None:
        self.process_group = process_group

    def _specify_channel_last(self, channel_last: bool) -> None:
        self.channel_last = channel_last

    def _group(self) -> ProcessGroup:
        return (self.process_group or dist.group.WORLD) if dist.is_initialized() else None

    def forward(self, input: Tensor, z: Tensor | None = None) -> Tensor:
        return self._run(input, z, self.channel_last, self.fuse_relu)

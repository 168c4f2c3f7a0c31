"""The module `GroupBatchNorm2d`."""

import torch.distributed as dist
from torch import Tensor

from _kiln_apex.batch_norm import FusedBatchNorm, group_of
from kiln.torch._dense import narrowed


class GroupBatchNorm2d(FusedBatchNorm):
    """A batch norm over `group_size` neighbouring ranks. Under autocast it runs in 16 bits."""

    def __init__(
        self,
        num_features: int,
        group_size: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats)
        self.group_size = group_size
        group_of(group_size)  # All ranks are here now, and may not all be at a later call.

    def _group(self) -> "dist.ProcessGroup | None":
        return group_of(self.group_size)

    def forward(self, input: Tensor) -> Tensor:
        return self._run(narrowed(input), None, False, False)

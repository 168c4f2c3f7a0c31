"""The module `BatchNorm2d_NHWC`."""

import torch.distributed as dist
from torch import Tensor

from _kiln_apex.batch_norm import FusedBatchNorm, group_of


class BatchNorm2d_NHWC(FusedBatchNorm):
    """A batch norm of [batch, height, width, channels] over `bn_group` neighbouring ranks.

    `z` is added before the optional ReLU. The last three arguments have no effect.
    """

    def __init__(
        self,
        num_features: int,
        fuse_relu: bool = False,
        bn_group: int = 1,
        max_cta_per_sm: int = 2,
        cta_launch_margin: int = 12,
        multi_stream: bool = False,
    ) -> None:
        super().__init__(num_features)
        self.fuse_relu, self.bn_group = fuse_relu, bn_group
        group_of(bn_group)  # All ranks are here now, and may not all be at a later call.

    def _group(self) -> "dist.ProcessGroup | None":
        return group_of(self.bn_group)

    def forward(self, x: Tensor, z: Tensor | None = None) -> Tensor:
        return self._run(x, z, True, self.fuse_relu)

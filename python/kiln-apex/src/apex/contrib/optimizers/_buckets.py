"""The buckets of `DistributedFusedAdam`. Subclasses and old checkpoints rely on the names of their fields."""

from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.distributed import Work

Range = tuple[int, int]
Dtypes = tuple[torch.dtype, torch.dtype, torch.dtype]

SHARDS = {"param": "params_shard", "exp_avg": "exp_avg_shard", "exp_avg_sq": "exp_avg_sq_shard"}
"""Has, for each key of a parameter's state in a checkpoint, the field of a bucket that holds it."""

# Scaled state has this as its largest magnitude. It is the largest power of two in float16.
_SCALED_PEAK = 2.0**15


@dataclass
class ParameterFragment:
    """The part of a flattened parameter that is in one bucket.

    The last three ranges are of the elements that this rank owns, and are None if it owns none.
    """

    param_group_id: int
    param_id: int
    bucket_id: int
    param_range: Range
    bucket_range: Range
    in_local_shard: bool = False
    shard_range: Range | None = None
    shard_bucket_range: Range | None = None
    shard_param_range: Range | None = None

    @property
    def in_shard(self) -> slice:
        return slice(*self.shard_range or (0, 0))

    @property
    def in_param(self) -> slice:
        return slice(*self.shard_param_range or (0, 0))


@dataclass(eq=False)
class StateBucket:
    """A stretch of flattened parameters, and this rank's shard of their state."""

    bucket_size: int
    shard_size: int
    dtype: torch.dtype
    grad_sync_dtype: torch.dtype
    param_sync_dtype: torch.dtype
    contiguous_buffer_offset: int
    exp_avg_shard: Tensor
    exp_avg_sq_shard: Tensor
    params_shard: Tensor | None
    param_remainders_shard: Tensor | None

    # Scaled state has a factor for each key and fragment. A fragment is known by its start in the shard.
    scales: dict[tuple[str, int], Tensor] | None = None

    filled_size: int = 0
    able_to_fill: bool = True
    fragments: list[ParameterFragment] = field(default_factory=list)

    def dtypes(self) -> Dtypes:
        return self.dtype, self.grad_sync_dtype, self.param_sync_dtype

    def local_fragments(self) -> list[ParameterFragment]:
        return [it for it in self.fragments if it.in_local_shard]

    def read(self, key: str) -> Tensor:
        """Returns a shard of state. Scaled state comes as an unscaled copy in float32."""
        shard: Tensor = getattr(self, SHARDS[key])
        if self.scales is None:
            return shard

        shard = shard.float()
        for fragment in self.local_fragments():
            shard[fragment.in_shard].mul_(self.scales.get((key, fragment.in_shard.start), 0.0))
        return shard

    def write(self, key: str, fragment: ParameterFragment, values: Tensor) -> None:
        """Sets the state of the elements of a fragment that this rank owns."""
        target = getattr(self, SHARDS[key])[fragment.in_shard]
        if self.scales is not None:
            values = values.to(target.device, torch.float32)
            scale = (values.abs().max() / _SCALED_PEAK).clamp_(min=torch.finfo(torch.float32).tiny)
            self.scales[key, fragment.in_shard.start] = scale
            values = values / scale
        target.copy_(values)


@dataclass(eq=False)
class GradientBucket:
    """A bucket's gradients since `zero_grad`."""

    grads_bucket: Tensor | None = None  # It has this rank's gradients that are not yet reduced.
    grads_shard: Tensor | None = None  # It has the sum of all finished reductions.
    sync_grads_shard: Tensor | None = None  # It receives the reduction that is under way.
    work: Work | None = None
    grads_generated: set[Tensor] = field(default_factory=set)


@dataclass(eq=False)
class ParameterBucket:
    """A bucket's new parameters, on their way from the ranks' shards to the model."""

    params_shard: Tensor
    params_bucket: Tensor | None = None
    work: Work | None = None

"""Takes the new parameters of `DistributedFusedAdam` from the ranks that own them to every rank's model."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor
from torch.distributed import ProcessGroup

from apex.contrib.optimizers._bucketed_optimizer import BucketedOptimizer
from apex.contrib.optimizers._buckets import ParameterBucket, ParameterFragment, StateBucket
from apex.contrib.optimizers._collectives import broadcast, start_all_gather, wait
from apex.contrib.optimizers._flat import convert_all, flat_view


class ParameterSyncOptimizer(BucketedOptimizer):
    """Starts all ranks from the same parameters, and gathers them bucket by bucket after a step."""

    process_group: ProcessGroup

    def __init__(self, params: Iterable[Any], defaults: dict[str, Any]) -> None:
        super().__init__(params, defaults)
        self._params_buckets: dict[int, ParameterBucket] = {}
        self._broadcast_params()

    def param_sync(self) -> None:
        """Copies gathered parameters into the model. `step` has done so when it returns."""
        for bucket_id, params in self._params_buckets.items():
            wait(params.work)
            self._param_copy_fragments(self._buckets[bucket_id].fragments)
        self._params_buckets.clear()

    def _broadcast_params(self) -> None:
        broadcast(self.parameters(), self.process_group)

    def _shard_to_gather(self, bucket: StateBucket) -> Tensor:
        """Returns room for this rank's new parameters, in the type in which they travel."""
        if not self.contiguous_param_buffer:
            return bucket.exp_avg_shard.new_empty(bucket.shard_size, dtype=bucket.param_sync_dtype)
        return self._stretch_of(self._param_buffers, bucket).view(self.distributed_size, -1)[
            self.distributed_rank
        ]

    def _check_params_shard_dtypes(self, params_buckets: dict[int, ParameterBucket]) -> None:
        """Converts new parameters to the type in which they travel. NeMo overrides this for 8-bit floats."""
        for bucket_id, params in params_buckets.items():
            bucket = self._buckets[bucket_id]
            if (updated := params.params_shard).dtype != bucket.param_sync_dtype:
                params.params_shard = self._shard_to_gather(bucket)
                convert_all([(updated, params.params_shard)])

    def _start_gather(self, bucket_id: int, params: ParameterBucket) -> None:
        bucket, shard = self._buckets[bucket_id], params.params_shard
        if self.contiguous_param_buffer:
            params.params_bucket = self._stretch_of(self._param_buffers, bucket)
        else:
            params.params_bucket = (
                shard if self.distributed_size == 1 else shard.new_empty(bucket.bucket_size)
            )
        params.work = start_all_gather(params.params_bucket, shard, self.distributed_process_group)
        self._params_buckets[bucket_id] = params

    def _try_start_bucket_param_sync(self, params: Iterable[Tensor] | None = None) -> None:
        """Makes sure that parameters are gathered. NeMo calls this before a forward pass."""
        self.param_sync()

    def _param_copy_fragments(self, fragments: Iterable[ParameterFragment]) -> None:
        """Copies fragments from their gathered buckets into the model."""
        pairs = []
        for it in () if self.contiguous_param_buffer else fragments:
            gathered = self._params_buckets[it.bucket_id].params_bucket
            assert gathered is not None
            pairs.append(
                (gathered[slice(*it.bucket_range)], flat_view(self.parameter(it))[slice(*it.param_range)])
            )
        convert_all(pairs)

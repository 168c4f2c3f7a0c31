"""Decides where each parameter of `DistributedFusedAdam` lies in the buckets, and which rank owns what."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.distributed import ProcessGroup

from apex.contrib.optimizers._buckets import Dtypes, ParameterFragment, StateBucket
from apex.contrib.optimizers._flat import copy_all, flat_view, round_up, shaped_like

# Buckets that are emptier than this waste enough memory and bandwidth to warn about.
_LEAST_FILL = 0.7


def check_float_type(name: str, dtype: torch.dtype) -> None:
    if dtype not in (torch.float32, torch.float16, torch.bfloat16):
        raise ValueError(f"DistributedFusedAdam: {name} is {dtype}, but must be float32, float16 or bfloat16")


class BucketedOptimizer(torch.optim.Optimizer):
    """Lays parameters end to end in buckets of one size, of which each rank owns an equal shard.

    A parameter gets its place at its first gradient, unless `init_params` has given it one. So the buckets
    fill in the order of the backward pass. The subclass sets the options that are declared here.
    """

    state: Any
    device: torch.device
    dtype: torch.dtype
    grad_sync_dtype: torch.dtype
    param_sync_dtype: torch.dtype
    distributed_process_group: ProcessGroup
    distributed_rank: int
    distributed_size: int
    alignment: int
    default_shard_size: int
    store_params: bool
    store_param_remainders: bool
    with_scaled_states: bool
    contiguous_param_buffer: bool

    def __init__(self, params: Iterable[Any], defaults: dict[str, Any]) -> None:
        super().__init__(params, defaults)
        self.state["buckets"] = []
        self._param_buffers: dict[Dtypes, Tensor] = {}
        self._grad_buffers: dict[Dtypes, Tensor] = {}
        self._placed_count = 0

    @property
    def _buckets(self) -> list[StateBucket]:
        buckets: list[StateBucket] = self.state["buckets"]
        return buckets

    def parameters(self) -> Iterator[Tensor]:
        return (param for group in self.param_groups for param in group["params"])

    def parameter(self, *args: int | ParameterFragment) -> Tensor:
        """Returns a parameter, given a fragment of it, or its group's index and its index in the group."""
        match args:
            case (int(group), int(index)) | (ParameterFragment(param_group_id=group, param_id=index),):
                param: Tensor = self.param_groups[group]["params"][index]
                return param
        raise TypeError(f"DistributedFusedAdam.parameter takes two ints or a ParameterFragment, not {args}")

    def init_params(
        self,
        params: Iterable[Tensor] | None = None,
        dtype: torch.dtype | None = None,
        grad_sync_dtype: torch.dtype | None = None,
        param_sync_dtype: torch.dtype | None = None,
    ) -> None:
        """Gives a place and state to those of the parameters that have none, by default to all."""
        if not (params := self._unplaced(self.parameters() if params is None else params)):
            return

        indices = self._indices()
        for param in filter(indices.__contains__, params):
            self._init_param_state(
                param,
                *indices[param],
                dtype=dtype,
                grad_sync_dtype=grad_sync_dtype,
                param_sync_dtype=param_sync_dtype,
            )

    def init_params_bucket(
        self,
        params: Iterable[Tensor],
        dtype: torch.dtype | None = None,
        grad_sync_dtype: torch.dtype | None = None,
        param_sync_dtype: torch.dtype | None = None,
    ) -> None:
        """Gives the parameters buckets of their own, which are reduced once all of them have gradients."""
        if not (params := self._unplaced(params)):
            return

        for bucket in self._buckets:
            bucket.able_to_fill = False
        first = len(self._buckets)
        self.init_params(
            params, dtype=dtype, grad_sync_dtype=grad_sync_dtype, param_sync_dtype=param_sync_dtype
        )

        # An empty fragment makes a bucket wait for the gradient of a parameter that lies elsewhere.
        indices = self._indices()
        for bucket_id, bucket in enumerate(self._buckets[first:], first):
            bucket.able_to_fill = False
            present = {self.parameter(it) for it in bucket.fragments}
            for param in (it for it in params if it in indices and it not in present):
                ends = (param.numel(), param.numel()), (bucket.bucket_size, bucket.bucket_size)
                bucket.fragments.append(ParameterFragment(*indices[param], bucket_id, *ends))
                self.state[param]["fragments"].append(bucket.fragments[-1])

    @torch.no_grad()
    def init_param_buffer(self) -> None:
        """Makes the parameters views of the buffers that the ranks gather into, which saves a copy."""
        self.contiguous_param_buffer = True
        self.init_params()
        buffers = {
            it: torch.zeros(size, dtype=it[2], device=self.device) for it, size in self._sizes().items()
        }

        params = list(self.parameters())
        views = [self._view_in(buffers, it) for it in params]
        for index, (param, view) in enumerate(zip(params, views, strict=True)):
            if not view.is_floating_point() and view.element_size() == param.element_size():
                views[index] = view = view.view(param.dtype)
            if (view.dtype, view.device) != (param.dtype, param.device):
                raise RuntimeError(
                    f"DistributedFusedAdam: a parameter of {param.dtype} on {param.device} cannot be a view "
                    f"of a buffer of {view.dtype} on {view.device}. Set param_sync_dtype to the parameters' "
                    "type, or contiguous_param_buffer to False"
                )

        copy_all(params, views)
        for param, view in zip(params, views, strict=True):
            param.data = view
        self._param_buffers = buffers

    def _indices(self) -> dict[Tensor, tuple[int, int]]:
        groups = enumerate(self.param_groups)
        return {param: (i, j) for i, group in groups for j, param in enumerate(group["params"])}

    def _unplaced(self, params: Iterable[Tensor]) -> list[Tensor]:
        params = [params] if isinstance(params, Tensor) else params
        return [it for it in params if "fragments" not in self.state.get(it, ())]

    def _sizes(self) -> dict[Dtypes, int]:
        """Returns the size of the contiguous buffer for each combination of types."""
        return {it.dtypes(): it.contiguous_buffer_offset + it.bucket_size for it in self._buckets}

    def _view_in(self, buffers: dict[Dtypes, Tensor], param: Tensor) -> Tensor:
        fragment = self.state[param]["fragments"][0]
        bucket = self._buckets[fragment.bucket_id]
        start = bucket.contiguous_buffer_offset + fragment.bucket_range[0]
        return shaped_like(buffers[bucket.dtypes()], start, param)

    @staticmethod
    def _stretch_of(buffers: dict[Dtypes, Tensor], bucket: StateBucket) -> Tensor:
        return buffers[bucket.dtypes()].narrow(0, bucket.contiguous_buffer_offset, bucket.bucket_size)

    def _copy_model_to(self, shard: Tensor, bucket: StateBucket) -> Tensor:
        """Fills a shard with the model's own values, where the optimizer keeps no copy of them."""
        fragments = bucket.local_fragments()
        sources = [flat_view(self.parameter(it))[it.in_param] for it in fragments]
        copy_all(sources, [shard[it.in_shard] for it in fragments])
        return shard

    @torch.no_grad()
    def _init_param_state(
        self,
        param: Tensor,
        param_group_id: int,
        param_id: int,
        dtype: torch.dtype | None = None,
        grad_sync_dtype: torch.dtype | None = None,
        param_sync_dtype: torch.dtype | None = None,
    ) -> None:
        if "fragments" in self.state[param]:
            return
        if dtype not in (None, self.dtype):
            raise ValueError(f"DistributedFusedAdam: all state is {self.dtype}, so dtype cannot be {dtype}")
        if self._param_buffers or self._grad_buffers:
            raise RuntimeError(
                "DistributedFusedAdam: the contiguous buffers have no room for a parameter that was added "
                "later. Pass all parameters to the constructor"
            )
        dtypes = (
            self.dtype,
            grad_sync_dtype or self.grad_sync_dtype,
            param_sync_dtype or self.param_sync_dtype,
        )
        check_float_type("grad_sync_dtype", dtypes[1])

        values = flat_view(param)
        fragments: list[ParameterFragment] = []
        self.state[param]["fragments"] = fragments
        placed = 0
        while placed < len(values) or not fragments:
            bucket_id = self._bucket_with_room(dtypes)
            bucket = self._buckets[bucket_id]
            start = round_up(bucket.filled_size, self.alignment)
            size = min(len(values) - placed, bucket.bucket_size - start)

            fragment = ParameterFragment(
                param_group_id, param_id, bucket_id, (placed, placed + size), (start, start + size)
            )
            self._find_local_part(fragment, bucket.shard_size)
            if fragment.in_local_shard and bucket.params_shard is not None:
                bucket.write("param", fragment, values[fragment.in_param])

            fragments.append(fragment)
            bucket.fragments.append(fragment)
            bucket.filled_size = start + size
            placed += size

        self._placed_count += 1
        if self._placed_count == sum(len(it["params"]) for it in self.param_groups):
            self._warn_of_waste()

    def _find_local_part(self, fragment: ParameterFragment, shard_size: int) -> None:
        shard_start = self.distributed_rank * shard_size
        start = max(fragment.bucket_range[0], shard_start)
        end = min(fragment.bucket_range[1], shard_start + shard_size)
        if start < end:
            to_param = fragment.param_range[0] - fragment.bucket_range[0]
            fragment.in_local_shard = True
            fragment.shard_bucket_range = start, end
            fragment.shard_range = start - shard_start, end - shard_start
            fragment.shard_param_range = start + to_param, end + to_param

    def _bucket_with_room(self, dtypes: Dtypes) -> int:
        """Returns the index of the last bucket of these types, after adding one if that is full."""
        offset = 0
        for index, bucket in reversed(list(enumerate(self._buckets))):
            if bucket.dtypes() == dtypes:
                if bucket.able_to_fill and round_up(bucket.filled_size, self.alignment) < bucket.bucket_size:
                    return index
                offset = bucket.contiguous_buffer_offset + bucket.bucket_size
                break

        self._buckets.append(self._make_bucket(dtypes, offset))
        return len(self._buckets) - 1

    def _make_bucket(self, dtypes: Dtypes, offset: int) -> StateBucket:
        def zeros(dtype: torch.dtype) -> Tensor:
            return torch.zeros(self.default_shard_size, dtype=dtype, device=self.device)

        # The square of an ordinary gradient underflows in float16, unless it is scaled.
        would_underflow = self.dtype == torch.float16 and not self.with_scaled_states

        # Parameters that travel in a type of their own may lose bits on the way, and so need a master copy.
        has_masters = self.store_params or dtypes[2] != self.param_sync_dtype
        has_remainders = self.store_param_remainders and not has_masters
        return StateBucket(
            self.default_shard_size * self.distributed_size,
            self.default_shard_size,
            *dtypes,
            contiguous_buffer_offset=offset,
            exp_avg_shard=zeros(self.dtype),
            exp_avg_sq_shard=zeros(torch.float32 if would_underflow else self.dtype),
            params_shard=zeros(self.dtype) if has_masters else None,
            param_remainders_shard=zeros(torch.int16) if has_remainders else None,
            scales={} if self.with_scaled_states else None,
        )

    def _warn_of_waste(self) -> None:
        fill = sum(it.filled_size for it in self._buckets) / sum(it.bucket_size for it in self._buckets)
        if fill < _LEAST_FILL:
            # Programs filter this warning by its last sentence, so that is Apex's.
            warnings.warn(
                f"The buckets are {fill:.1%} full. Consider decreasing the bucket_cap_mb argument.",
                stacklevel=2,
            )

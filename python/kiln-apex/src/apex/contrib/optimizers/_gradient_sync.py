"""Takes the gradients of `DistributedFusedAdam` from the model to the ranks that own them."""

import contextlib
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.amp.grad_scaler import GradScaler, OptState
from torch.autograd.graph import get_gradient_edge
from torch.distributed import ProcessGroup

from _kiln_apex.master_steps import total_norm
from apex.contrib.optimizers._bucketed_optimizer import BucketedOptimizer
from apex.contrib.optimizers._buckets import GradientBucket
from apex.contrib.optimizers._collectives import all_reduce, start_reduce_scatter, wait
from apex.contrib.optimizers._flat import flattened_like


class GradientSyncOptimizer(BucketedOptimizer):
    """Moves each gradient into its bucket, and reduces a full bucket while the backward pass goes on.

    Unscaling and clipping only change one factor, which the step applies. The subclass sets the options that
    are declared here.
    """

    redundant_process_group: ProcessGroup | None
    average_grad_sync: bool
    overlap_grad_sync: bool
    contiguous_grad_buffer: bool

    def __init__(self, params: Iterable[Any], defaults: dict[str, Any]) -> None:
        super().__init__(params, defaults)
        self.greedy_grad_copy = True
        self._grads_buckets: defaultdict[int, GradientBucket] = defaultdict(GradientBucket)
        self._grad_scale = torch.ones((), dtype=torch.float32, device=self.device)
        self._grad_norm: Tensor | None = None
        self._dummy_overflow_buf = torch.zeros(1, dtype=torch.int32, device=self.device)
        self._lock = threading.Lock()

        # Unlike a hook on the parameter, one on its node also runs if a layer has written to `main_grad` and
        # returned no gradient. The parameter does not keep the node alive.
        self._grad_accs = []
        for param, indices in self._indices().items():
            if param.requires_grad:
                with torch.enable_grad():
                    self._grad_accs.append(get_gradient_edge(param).node)
                self._grad_accs[-1].register_hook(self._make_post_backward_hook(param, *indices))

    def zero_grad(self, set_to_none: bool = False) -> None:
        """Forgets the gradients, and their unscaling and clipping."""
        wait(*(it.work for it in self._grads_buckets.values()))
        self._grads_buckets.clear()
        self._grad_scale.fill_(1.0)
        self._grad_norm = None
        self._dummy_overflow_buf.zero_()

        if self.contiguous_grad_buffer:
            for buffer in self._grad_buffers.values():
                buffer.zero_()
            self._init_grad_buffer()

        for param in self.parameters():
            view = self.grad_buffer_view(param) if self.contiguous_grad_buffer and not set_to_none else None
            if view is not None and (view.dtype, view.device) == (param.dtype, param.device):
                param.grad = view
            elif set_to_none:
                param.grad = None
            elif param.grad is not None:
                param.grad.detach().zero_()

    def grad_buffer_view(self, param: Tensor) -> Tensor:
        """Returns the parameter's part of the contiguous gradient buffer, to which a layer may add."""
        if not self.contiguous_grad_buffer:
            raise RuntimeError("DistributedFusedAdam.grad_buffer_view needs contiguous_grad_buffer=True")
        self._init_grad_buffer()
        return self._view_in(self._grad_buffers, param)

    @contextlib.contextmanager
    def no_sync(self, greedy_grad_copy: bool = False) -> Iterator[None]:
        """Keeps backward passes from communicating. Their gradients add up until the next reduction."""
        before = self.greedy_grad_copy, self.overlap_grad_sync
        self.greedy_grad_copy, self.overlap_grad_sync = greedy_grad_copy, False
        try:
            yield
        finally:
            self.greedy_grad_copy, self.overlap_grad_sync = before

    def grad_sync(self) -> None:
        """Reduces all gradients that are not yet reduced. A missing gradient counts as zero."""
        self.init_params()
        for param in self.parameters():
            if param.grad is not None:
                self._grad_copy(param)

        for bucket_id in range(len(self._buckets)):
            grads = self._grads_buckets[bucket_id]
            if grads.sync_grads_shard is None and (
                grads.grads_bucket is not None or grads.grads_shard is None
            ):
                self._start_reduction(bucket_id)
        self._finish_bucket_grad_sync()

    def grad_norm(
        self, parameters: Iterable[Tensor] | None = None, norm_type: float = 2.0, force: bool = False
    ) -> Tensor:
        """Returns the L2 norm of the reduced gradients, with the unscaling and clipping so far.

        Without `force`, a norm that is known for these gradients is used again, whatever `parameters` is.
        """
        _check_norm_type(norm_type)
        if force or self._grad_norm is None:
            square = self._local_grad_norm(parameters=parameters, norm_type=norm_type)
            all_reduce(square, self.distributed_process_group)
            self._grad_norm = square.sqrt()
        return self._grad_norm * self._grad_scale

    def clip_grad_norm(
        self, max_norm: float, parameters: Iterable[Tensor] | None = None, norm_type: float = 2.0
    ) -> Tensor:
        """Makes the next step clip the gradients, and returns their norm before that."""
        if max_norm <= 0:
            raise ValueError(f"DistributedFusedAdam.clip_grad_norm: max_norm is {max_norm}, not above 0")
        norm = self.grad_norm(parameters=parameters, norm_type=norm_type)
        self._grad_scale *= (max_norm / (norm + 1e-6)).clamp(max=1.0)
        return norm

    def unscale_grads(
        self, *args: Any, inv_scale: Tensor | None = None, grad_scaler: GradScaler | None = None
    ) -> dict[torch.device, Tensor]:
        """Stands in for `GradScaler.unscale_`, and returns whether a gradient is not finite, by device.

        Give it either the scaler, or the inverse of the loss scale, which may be the first argument.
        """
        if inv_scale is None and args:
            inv_scale = args[0]
        found_inf = {self.device: self.grad_norm().isfinite().logical_not().float()}

        if grad_scaler is not None and grad_scaler.is_enabled():
            record = grad_scaler._per_optimizer_states[id(self)]
            if inv_scale is not None:
                raise ValueError("unscale_grads takes either inv_scale or grad_scaler, but has both")
            if record["stage"] is not OptState.READY:
                raise RuntimeError(
                    "unscale_grads: the gradients are unscaled already. Call the scaler's update"
                )
            if grad_scaler._scale is None:
                raise RuntimeError("unscale_grads: the scaler has not scaled a loss yet")
            inv_scale = grad_scaler._scale.double().reciprocal().float()
            record.update(found_inf_per_device=found_inf, stage=OptState.UNSCALED)

        if inv_scale is not None:
            self._grad_scale *= inv_scale.to(self.device).view(())
        elif grad_scaler is None:
            raise ValueError("unscale_grads takes either inv_scale or grad_scaler, but has neither")
        return found_inf

    def _local_grad_norm(self, parameters: Iterable[Tensor] | None = None, norm_type: float = 2.0) -> Tensor:
        """Returns the sum of squares of the reduced gradients that this rank owns."""
        _check_norm_type(norm_type)
        self.grad_sync()
        if parameters is None:
            return total_norm(map(self._reduced, range(len(self._buckets))), self.device).square()

        chosen = dict.fromkeys([parameters] if isinstance(parameters, Tensor) else parameters)
        if self._unplaced(chosen):
            raise RuntimeError("DistributedFusedAdam.grad_norm: a parameter is not one of the optimizer's")
        fragments = (it for param in chosen for it in self.state[param]["fragments"] if it.in_local_shard)
        return total_norm(
            (self._reduced(it.bucket_id)[it.in_shard] for it in fragments), self.device
        ).square()

    def _reduced(self, bucket_id: int) -> Tensor:
        shard = self._grads_buckets[bucket_id].grads_shard
        assert shard is not None
        return shard

    def _make_post_backward_hook(
        self, param: Tensor, param_group_id: int, param_id: int
    ) -> Callable[..., None]:
        # An optimizer that has been dropped must not take the gradients from its successor.
        reference = weakref.ref(self)

        def hook(*_: object) -> None:
            if (optimizer := reference()) is None:
                return
            with optimizer._lock:
                is_new = "fragments" not in optimizer.state[param]
                optimizer._init_param_state(param, param_group_id, param_id)
                if optimizer.greedy_grad_copy:
                    optimizer._grad_copy(param)
                    if optimizer.overlap_grad_sync:
                        optimizer._try_start_bucket_grad_sync([param], ignore_last_bucket=is_new)

        return hook

    def _init_grad_buffer(self) -> None:
        self.contiguous_grad_buffer = True
        if not self._grad_buffers:
            self.init_params()
            for dtypes, size in self._sizes().items():
                self._grad_buffers[dtypes] = torch.zeros(size, dtype=dtypes[1], device=self.device)

    def _unreduced(self, bucket_id: int) -> Tensor:
        """Returns the buffer in which this rank's gradients for a bucket add up."""
        bucket, grads = self._buckets[bucket_id], self._grads_buckets[bucket_id]
        if grads.sync_grads_shard is not None:
            self._finish_bucket_grad_sync()

        if grads.grads_bucket is None and self.contiguous_grad_buffer:
            self._init_grad_buffer()
            grads.grads_bucket = self._stretch_of(self._grad_buffers, bucket)
            if grads.grads_shard is not None:
                # The buffer has been reduced before, and a lone rank's result is the buffer itself.
                grads.grads_shard = grads.grads_shard.clone()
                grads.grads_bucket.zero_()
        elif grads.grads_bucket is None:
            grads.grads_bucket = self._grad_scale.new_zeros(bucket.bucket_size, dtype=bucket.grad_sync_dtype)
        return grads.grads_bucket

    def _grad_copy(self, param: Tensor) -> None:
        """Adds a parameter's gradient to its buckets, and frees it."""
        if self._unplaced(param):
            self.init_params([param])
        if self._unplaced(param):
            raise RuntimeError("DistributedFusedAdam: a parameter is not one of the optimizer's")

        grad = None if param.grad is None else flattened_like(param.grad, param).to(self.device)
        for fragment in self.state[param]["fragments"]:
            target = self._unreduced(fragment.bucket_id)[slice(*fragment.bucket_range)]
            if (
                grad is not None
                and (part := grad[slice(*fragment.param_range)]).data_ptr() != target.data_ptr()
            ):
                target.add_(part)
        param.grad = None
        self._grad_norm = None

    def _try_start_bucket_grad_sync(
        self, params: Iterable[Tensor] | None = None, ignore_last_bucket: bool = False
    ) -> None:
        """Notes that these parameters' gradients are in their buckets, and starts to reduce full buckets.

        While parameters are still being placed, the last bucket only seems full, and so is to be ignored.
        """
        for param in params or ():
            for fragment in self.state[param]["fragments"]:
                self._grads_buckets[fragment.bucket_id].grads_generated.add(param)

        buckets = enumerate(self._buckets[:-1] if ignore_last_bucket else self._buckets)
        full = [i for i, it in buckets if len(self._grads_buckets[i].grads_generated) == len(it.fragments)]
        if full and not self.contiguous_grad_buffer:
            self._finish_bucket_grad_sync()  # This frees the earlier buckets, which bounds the memory.
        for bucket_id in full:
            self._start_reduction(bucket_id)

    def _start_reduction(self, bucket_id: int) -> None:
        whole, grads = self._unreduced(bucket_id), self._grads_buckets[bucket_id]
        shard = whole if self.distributed_size == 1 else whole.new_empty(self._buckets[bucket_id].shard_size)
        grads.work = start_reduce_scatter(
            shard, whole, self.distributed_process_group, self.average_grad_sync
        )
        grads.sync_grads_shard = shard
        grads.grads_generated.clear()

    def _finish_bucket_grad_sync(self) -> None:
        """Waits for the reductions that are under way, and adds their results to the shards."""
        for _, grads in sorted(self._grads_buckets.items()):
            if (shard := grads.sync_grads_shard) is not None:
                wait(grads.work)
                all_reduce(shard, self.redundant_process_group, self.average_grad_sync)
                grads.grads_shard = shard if grads.grads_shard is None else grads.grads_shard.add_(shard)
                grads.grads_bucket = grads.sync_grads_shard = grads.work = None
                self._grad_norm = None


def _check_norm_type(norm_type: float) -> None:
    if float(norm_type) != 2.0:
        raise ValueError(f"DistributedFusedAdam has only the L2 norm, but norm_type is {norm_type}")

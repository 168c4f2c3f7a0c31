"""Adam whose state and gradients are sharded among the ranks, as in ZeRO's second stage."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.amp.grad_scaler import GradScaler, OptState

from _kiln_apex import devices
from apex.contrib.optimizers import _adam_checkpoints, _buckets
from apex.contrib.optimizers._bucketed_optimizer import check_float_type
from apex.contrib.optimizers._flat import copy_all
from apex.contrib.optimizers._gradient_sync import GradientSyncOptimizer
from apex.contrib.optimizers._parameter_sync import ParameterSyncOptimizer
from kiln.torch._operators import KERNELS

# A parameter starts on a cache line of the gradients' buffer.
_ALIGNMENT_BYTES = 128

# NeMo imports these two. No parameter has a hook to disable, because `step` gathers them all.
_multi_tensor_copy = copy_all
_disable_pre_forward_hook = contextlib.nullcontext


class DistributedFusedAdam(GradientSyncOptimizer, ParameterSyncOptimizer):
    """Adam or AdamW that also does the work of data parallelism, so the model needs no wrapper.

    The backward pass moves each gradient out of its parameter. So use the optimizer's own `zero_grad`,
    `clip_grad_norm` and `unscale_grads`. `overlap_param_sync`, `pipeline_size` and `nccl_ub` have no effect.

    Args:
        dtype: The type of the state. With float16, the second moment is float32 unless it is scaled.
        grad_sync_dtype: The type in which gradients are reduced, by default `dtype`.
        param_sync_dtype: The same for gathering parameters. An integer type carries their leading bytes.
        distributed_process_group: The ranks among which state is sharded, by default `process_group`.
        redundant_process_group: The ranks that hold the same shard as this one.
        contiguous_param_buffer: Whether the parameters become views of one buffer.
        contiguous_grad_buffer: The same for the gradients, which `grad_buffer_view` needs.
        store_params: Whether the state has a master copy of the parameters.
        store_param_remainders: Whether it has only the 16 bits that bfloat16 parameters lack.
        with_scaled_states: Whether 16-bit state has a scale for each tensor.
        capturable: Whether the learning rate and the step count are on the GPU, as a CUDA graph needs.
    """

    ParameterFragment = _buckets.ParameterFragment
    StateBucket = _buckets.StateBucket
    GradientBucket = _buckets.GradientBucket
    ParameterBucket = _buckets.ParameterBucket

    _step_supports_amp_scaling = True
    _custom_amp_unscale_grads = True

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        bias_correction: bool = True,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        adam_w_mode: bool = True,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        dtype: torch.dtype = torch.float32,
        grad_sync_dtype: torch.dtype | None = None,
        param_sync_dtype: torch.dtype | None = None,
        device: torch.device | str | None = "cuda",
        process_group: dist.ProcessGroup | None = None,
        distributed_process_group: dist.ProcessGroup | None = None,
        redundant_process_group: dist.ProcessGroup | None = None,
        average_grad_sync: bool = True,
        overlap_grad_sync: bool = True,
        overlap_param_sync: bool = False,
        bucket_cap_mb: float = 100.0,
        pipeline_size: int = 2,
        contiguous_param_buffer: bool = False,
        contiguous_grad_buffer: bool = False,
        store_params: bool = True,
        store_param_remainders: bool = False,
        with_scaled_states: bool = False,
        nccl_ub: bool = False,
        capturable: bool = False,
    ) -> None:
        self.adam_w_mode, self.amsgrad, self.capturable = adam_w_mode, amsgrad, capturable
        self.dtype = dtype
        self.grad_sync_dtype, self.param_sync_dtype = grad_sync_dtype or dtype, param_sync_dtype or dtype
        self.average_grad_sync, self.overlap_grad_sync = average_grad_sync, overlap_grad_sync
        self.overlap_param_sync, self.pipeline_size, self.nccl_ub = overlap_param_sync, pipeline_size, nccl_ub
        self.contiguous_param_buffer = contiguous_param_buffer
        self.contiguous_grad_buffer = contiguous_grad_buffer
        self.store_params, self.store_param_remainders = store_params, store_param_remainders
        self.with_scaled_states = with_scaled_states
        self.device = devices.current_gpu()

        self.process_group = process_group or dist.distributed_c10d._get_default_group()
        self.distributed_process_group = distributed_process_group or self.process_group
        self.redundant_process_group = redundant_process_group
        self.process_group_root = dist.get_global_rank(self.process_group, 0)
        self.process_group_size = self.process_group.size()
        self.distributed_rank = self.distributed_process_group.rank()
        self.distributed_size = self.distributed_process_group.size()
        self.redundant_size = redundant_process_group.size() if redundant_process_group else 1
        self._check_options(torch.device(device or "cuda"))

        self.bucket_cap_mb = bucket_cap_mb
        self.alignment = _ALIGNMENT_BYTES // self.grad_sync_dtype.itemsize
        lines = int(bucket_cap_mb * 2**20 / self.distributed_size) // _ALIGNMENT_BYTES
        self.default_shard_size = max(lines, 1) * self.alignment

        defaults = dict(
            lr=lr, bias_correction=bias_correction, betas=betas, eps=eps, weight_decay=weight_decay
        )
        super().__init__(params, defaults)
        self.state["step"] = torch.zeros(1, dtype=torch.int32, device=self.device) if capturable else 0

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        if self.capturable:
            param_group["lr"] = torch.tensor(
                float(param_group["lr"]), dtype=torch.float32, device=self.device
            )

    # The reduced gradients are hidden from the scaler. Naming `grad_scaler` makes it hand itself over.
    def step(self, closure: Callable[[], Any] | None = None, *, grad_scaler: GradScaler | None = None) -> Any:
        """Updates this rank's shards and gathers the parameters. All ranks take part."""
        loss = None if closure is None else closure()
        self.grad_sync()

        if grad_scaler is not None and grad_scaler.is_enabled():
            found_inf = self._found_inf(grad_scaler)
            if self.capturable:
                self._dummy_overflow_buf.copy_(found_inf != 0)
            elif found_inf.item():
                return loss

        if self.contiguous_param_buffer and not self._param_buffers:
            self.init_param_buffer()
        self.state["step"] += self._dummy_overflow_buf == 0 if self.capturable else 1

        # Each bucket is gathered while the next takes its step.
        for bucket_id in range(len(self._buckets)):
            params = self._step_bucket(bucket_id)
            self._check_params_shard_dtypes({bucket_id: params})
            self.param_sync()
            self._start_gather(bucket_id, params)
        self.param_sync()
        return loss

    def state_dict(  # type: ignore[override]
        self, *, state_dict_format: int | None = None, gather_on_root: bool | None = None
    ) -> dict[str, Any] | None:
        """Returns the whole state on the CPU, on every rank. All ranks take part.

        The older format 1 has each rank's buckets. The first rank gets them all and the others get None,
        unless `gather_on_root` is False.
        """
        if state_dict_format not in (None, 1, 2):
            raise ValueError(f"DistributedFusedAdam: state_dict_format is {state_dict_format}, not 1 or 2")
        self.init_params()
        local = super().state_dict()

        if state_dict_format != 1:
            step = self.state["step"].clone() if self.capturable else self.state["step"]
            state = _adam_checkpoints.gather_state(self, local["param_groups"])
            return {**local, "state": {"step": step} | state, "format": 2}

        if self.with_scaled_states:
            raise NotImplementedError("DistributedFusedAdam: scaled state needs state_dict_format=2")
        if gather_on_root is False:
            return {**local, "format": 1}
        files = _adam_checkpoints.gather_buckets(self, local)
        return {"gathered_states": files, "format": 1} if self.distributed_rank == 0 else None

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Loads a checkpoint of either format and any world size. Load the model's own checkpoint first."""
        if state_dict.get("format") not in (None, 1, 2):
            raise ValueError(
                f"DistributedFusedAdam: the checkpoint's format is {state_dict['format']}, not 1 or 2"
            )
        if "gathered_states" in state_dict or "buckets" in state_dict["state"]:
            state_dict = _adam_checkpoints.from_format_1(self, state_dict)
        saved = _adam_checkpoints.pair_state(self, state_dict)

        state, rates = self.state, [it["lr"] for it in self.param_groups]
        super().load_state_dict({"state": {}, "param_groups": state_dict["param_groups"]})
        self.state = state
        self.init_params()
        _adam_checkpoints.scatter_state(self, saved)

        # A graph may have captured the tensors that hold the step and the rates, so they are kept.
        step = int(state_dict["state"]["step"])
        state["step"] = state["step"].fill_(step) if self.capturable else step
        for group, rate in zip(self.param_groups, rates, strict=True):
            group["lr"] = rate.fill_(float(group["lr"])) if self.capturable else float(group["lr"])

    def _check_options(self, device: torch.device) -> None:
        check_float_type("dtype", self.dtype)
        check_float_type("grad_sync_dtype", self.grad_sync_dtype)

        remainders, scaled = self.store_param_remainders, self.with_scaled_states
        splits_masters = (self.dtype, self.param_sync_dtype) == (torch.float32, torch.bfloat16)
        grid = self.process_group_size, self.distributed_size, self.redundant_size
        for is_broken, rule in [
            (self.amsgrad, "there is no AMSGrad. Use torch.optim.Adam for that"),
            (device not in (self.device, torch.device("cuda")), f"device is {device}, not {self.device}"),
            (grid[0] != grid[1] * grid[2], "{} ranks are not {} shards times {} replicas".format(*grid)),
            (remainders and self.store_params, "store_param_remainders needs store_params=False"),
            (
                remainders and not splits_masters,
                "remainders need dtype float32 and param_sync_dtype bfloat16",
            ),
            (scaled and not self.store_params, "with_scaled_states needs store_params=True"),
            (scaled and self.dtype == torch.float32, "with_scaled_states needs a dtype of 16 bits"),
            (scaled and self.capturable, "with_scaled_states needs capturable=False"),
        ]:
            if is_broken:
                raise RuntimeError(f"DistributedFusedAdam: {rule}")

    def _found_inf(self, scaler: GradScaler) -> Tensor:
        record = scaler._per_optimizer_states[id(self)]
        if record["stage"] is OptState.READY:
            self.unscale_grads(grad_scaler=scaler)
        if self.device not in record["found_inf_per_device"]:
            raise RuntimeError(
                "GradScaler.unscale_ cannot reach the gradients of DistributedFusedAdam. "
                "Call optimizer.unscale_grads(grad_scaler=scaler) instead"
            )
        found_inf: Tensor = record["found_inf_per_device"][self.device]
        return found_inf

    def _parameter_lists(self, bucket: _buckets.StateBucket) -> dict[str, Tensor]:
        """Returns the shards that stand for a bucket's parameters in the step. The result is in `params`."""
        if bucket.param_remainders_shard is not None:
            rounded = self._copy_model_to(self._shard_to_gather(bucket), bucket)
            return {"params": rounded, "remainders": bucket.param_remainders_shard}
        if bucket.params_shard is None:
            return {"params": self._copy_model_to(torch.zeros_like(bucket.exp_avg_shard), bucket)}

        # The step can write the copy that travels, but a step that is skipped on the GPU writes nothing.
        needs_copy = bucket.param_sync_dtype in {torch.float32, torch.float16, torch.bfloat16} - {
            bucket.dtype
        }
        if needs_copy and not (self.capturable or self.with_scaled_states):
            return {"params": self._shard_to_gather(bucket), "masters": bucket.params_shard}
        return {"params": bucket.read("param")}

    def _step_bucket(self, bucket_id: int) -> _buckets.ParameterBucket:
        bucket = self._buckets[bucket_id]
        shards = self._parameter_lists(bucket)
        shards.update(grads=self._reduced(bucket_id), m=bucket.read("exp_avg"), v=bucket.read("exp_avg_sq"))

        # Neighbours of one group take their step as one tensor. Nothing reads the padding between them.
        spans = defaultdict(list)
        for group_id, run in itertools.groupby(bucket.local_fragments(), lambda it: it.param_group_id):
            neighbours = list(run)
            spans[group_id].append(slice(neighbours[0].in_shard.start, neighbours[-1].in_shard.stop))

        for group_id, slices in spans.items():
            group = self.param_groups[group_id]
            KERNELS.adam(
                **{name: [shard[it] for it in slices] for name, shard in shards.items()},
                step=self.state["step"],
                lr=group["lr"] if self.capturable else float(group["lr"]),
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                eps=group["eps"],
                weight_decay=group["weight_decay"],
                bias_correction=float(group["bias_correction"]),
                decoupled=bool(self.adam_w_mode),
                scale=self._grad_scale,
                round_to_nearest=True,
                skip=self._dummy_overflow_buf if self.capturable else None,
            )

        for fragment in bucket.local_fragments() if self.with_scaled_states else ():
            for key, name in zip(_buckets.SHARDS, ("params", "m", "v"), strict=True):
                bucket.write(key, fragment, shards[name][fragment.in_shard])
        return _buckets.ParameterBucket(shards["params"])

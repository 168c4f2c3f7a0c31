"""LAMB whose state is sharded among the ranks of each node."""

import dataclasses
import functools
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.amp.grad_scaler import GradScaler

from _kiln_apex import devices
from _kiln_apex.master_steps import total_norm
from apex.contrib.optimizers._collectives import broadcast, own_group
from apex.contrib.optimizers._flat import flat_view
from apex.contrib.optimizers._lamb_layout import (
    STATE_KEYS,
    Checkpoint,
    Layout,
    listed,
    pack,
    padded_size,
    read_shards,
)
from apex.contrib.optimizers._lamb_shard import LambShard

_CLIP_EPS = 1e-6


class DistributedFusedLAMB(torch.optim.Optimizer):
    """LAMB that also does the work of data parallelism, so the model needs no wrapper.

    As in Apex, the learning rate is the tensor `_lr` and not that of the groups, and `set_global_scale` gives
    the loss scale. Call `_lazy_init_stage1` before the first backward pass and `_lazy_init_stage2` after it,
    so that the state is laid out as Apex's checkpoints have it.

    The numbers of process groups and channels, `fused_norm`, `fuse_scale`, `full_ar` and `verbose` have no
    effect.

    Args:
        overlap_reductions: Whether the backward pass reduces the gradients as soon as it has them all.
        dwu_group_size: The number of ranks among which the state is sharded, by default a node's GPUs.
        e5m2_allgather: Whether parameters are rounded to 8 bits for gathering.
        clip_after_ar: Whether the mean of the ranks' gradients is clipped. Otherwise each rank's are.
        set_param_views_to_flat_buffer: Whether the caller makes the parameters views of `_new_params`.
        param_order: Each parameter's position in that buffer.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        bias_correction: bool = True,
        grad_averaging: bool = True,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        max_grad_norm: float = 0.0,
        adam_w_mode: bool = True,
        use_nvlamb: bool = False,
        step_supports_amp_scaling: bool = True,
        overlap_reductions: bool = True,
        dwu_group_size: int = 0,
        dwu_num_blocks: int = 4,
        dwu_num_chunks: int = 4,
        dwu_num_rs_pg: int = 1,
        dwu_num_ar_pg: int = 4,
        dwu_num_ag_pg: int = 0,
        fused_norm: bool = False,
        e5m2_allgather: bool = False,
        verbose: bool = False,
        clip_after_ar: bool = True,
        full_ar: bool = False,
        set_param_views_to_flat_buffer: bool = False,
        skip_allgather: bool = False,
        fuse_scale: bool = False,
        param_order: Mapping[Tensor, int] | None = None,
        nccl_allgather_channels: int = 0,
    ) -> None:
        if skip_allgather:
            raise NotImplementedError(
                "DistributedFusedLAMB: step always gathers the parameters. Pass skip_allgather=False"
            )
        defaults = dict(
            lr=lr, bias_correction=bias_correction, betas=betas, eps=eps, weight_decay=weight_decay
        )
        super().__init__(
            params, {**defaults, "grad_averaging": grad_averaging, "max_grad_norm": max_grad_norm}
        )

        self._adam_w_mode, self._use_nvlamb, self._clip_after_ar = adam_w_mode, use_nvlamb, clip_after_ar
        self._step_supports_amp_scaling = step_supports_amp_scaling
        self._overlap_reductions = overlap_reductions
        self._set_flat_param_view, self._given_order = set_param_views_to_flat_buffer, param_order
        self._chunks = dwu_num_blocks * dwu_num_chunks

        world = self._world_size = dist.get_world_size()
        size = dwu_group_size if dwu_group_size > 0 else min(torch.cuda.device_count(), world) or world
        if world % size:
            raise ValueError(f"DistributedFusedLAMB: dwu_group_size is {size}, but there are {world} ranks")
        self._group_size, self._rank_in_group = size, dist.get_rank() % size
        self._sharers = own_group([range(first, first + size) for first in range(0, world, size)])
        self._replicas = own_group([range(first, world, size) for first in range(size)])

        self._groups = [[it for it in group["params"] if it.requires_grad] for group in self.param_groups]
        self._model_params = [it for group in self._groups for it in group]
        self._grad_dtype = self._common_dtype()
        end = functools.reduce(lambda start, group: pack(group, start)[1], self._groups, 0)

        device = devices.current_gpu()
        dtype = torch.uint8 if e5m2_allgather else self._grad_dtype
        self._new_params = torch.zeros(padded_size(end, self._chunks, size), dtype=dtype, device=device)
        self._lr = self._unset_lr = torch.zeros((), dtype=torch.float32, device=device)
        self._step = torch.zeros(1, dtype=torch.int32, device=device)
        self._overflow_buf = torch.zeros_like(self._step)

        self._shard: LambShard | None = None
        self._checkpoint: Checkpoint | None = None  # It waits here until the layout is known.
        self._global_scale: float | Tensor | None = None
        self._L2_grad_norm: Tensor | None = None
        self._reduced_norm: Tensor | None = None  # It is None while the gradients are not reduced.
        self._arrived: dict[int, None] = {}
        self._is_hooked = self._is_accumulation_step = False

    @property
    def global_scale(self) -> float | Tensor | None:
        return self._global_scale

    @property
    def L2_grad_norm(self) -> Tensor | None:
        """The norm of the loss-scaled gradients that clipping looked at."""
        return self._L2_grad_norm

    def set_global_scale(self, global_scale: float | Tensor) -> None:
        """Sets the loss scale, by which the gradients are divided."""
        self._global_scale = global_scale

    def set_is_accumulation_step(self, is_accumulation_step: bool) -> None:
        """Says whether more backward passes follow the next one, which then communicates nothing."""
        self._is_accumulation_step = is_accumulation_step

    def set_last_step(self, last_step: bool) -> None:
        """Changes nothing. Apex needs it to allow missing gradients, which here count as zero in any step."""

    def complete_reductions(self) -> None:
        """Reduces the gradients, unless the backward pass has. All ranks take part."""
        self._lazy_init_stage2()
        if self._reduced_norm is None:
            self._reduce()

    # Only the optimizer sees the reduced gradients. Naming `grad_scaler` makes the scaler hand itself over.
    def step(self, closure: Callable[[], Any] | None = None, grad_scaler: GradScaler | None = None) -> Any:
        """Takes a step, unless a gradient on any rank is not finite. All ranks take part."""
        loss = None if closure is None else closure()
        self.complete_reductions()
        assert self._shard is not None and self._reduced_norm is not None
        if self._lr is self._unset_lr and self._lr._version == 0:
            warnings.warn(
                "DistributedFusedLAMB takes its learning rate from `_lr`, which is still 0", stacklevel=2
            )

        loss_scale, norm, self._reduced_norm = self._loss_scale(), self._reduced_norm, None
        is_finite = norm.isfinite()
        self._overflow_buf.copy_(~is_finite)
        self._step += is_finite
        self._shard.update(
            self.param_groups,
            self._on_device(self._lr),
            step=self._step,
            decoupled=bool(self._adam_w_mode),
            always_adapt=bool(self._use_nvlamb),
            loss_scale=loss_scale,
            norm=norm,
            max_norm=self.defaults["max_grad_norm"] if self._clip_after_ar else 0.0,
            clip_eps=_CLIP_EPS,
            skip=self._overflow_buf,
        )
        self._shard.gather(self._overflow_buf)

        if grad_scaler is not None:
            record = grad_scaler._per_optimizer_states[id(self)]
            record["found_inf_per_device"][self._step.device] = self._overflow_buf.float()
        return loss

    def state_dict(self) -> dict[str, Any]:
        """Returns this rank's shard under Apex's keys, and its place in the whole as `layout`."""
        if self._shard is not None:
            return {"step": self._step, **self._shard.state, "layout": dataclasses.asdict(self._shard.layout)}
        if isinstance(self._checkpoint, Sequence):
            raise RuntimeError("DistributedFusedLAMB: the loaded shards are not merged until the first step")
        return self._checkpoint or {"step": self._step, **dict.fromkeys(STATE_KEYS)}

    def load_state_dict(self, state_dict: Checkpoint) -> None:
        """Loads this rank's checkpoint. At another `dwu_group_size`, pass a list of all shards' in order."""
        checkpoints = listed(state_dict)
        if not checkpoints or any(key not in it for it in checkpoints for key in ("step", *STATE_KEYS)):
            raise ValueError(f"DistributedFusedLAMB: a checkpoint must have step, {', '.join(STATE_KEYS)}")

        has_state = checkpoints[0]["fp32_p"] is not None
        if self._shard is None:
            self._checkpoint = state_dict if has_state else None
        elif has_state:
            self._shard.load(read_shards(state_dict, self._shard.layout))
        else:
            raise ValueError("DistributedFusedLAMB: an empty checkpoint loads only before the first step")
        self._step.fill_(int(checkpoints[0]["step"]))

    def _lazy_init_stage1(self) -> None:
        """Gives all ranks the first rank's parameters, and starts to watch the backward pass."""
        if self._is_hooked:
            return
        self._is_hooked = True
        everyone = dist.distributed_c10d._get_default_group()
        broadcast((it for group in self.param_groups for it in group["params"]), everyone)

        # An optimizer that has been dropped must not go on reducing.
        reference = weakref.ref(self)

        def hook(index: int, _: Tensor) -> None:
            if (optimizer := reference()) is not None:
                optimizer._note_gradient(index)

        for index, param in enumerate(self._model_params):
            param.register_post_accumulate_grad_hook(functools.partial(hook, index))

    def _lazy_init_stage2(self) -> None:
        """Makes the state, now that the order of the gradients is known."""
        if self._shard is not None:
            return
        self._lazy_init_stage1()
        layout = self._choose_layout()
        state = read_shards(self._checkpoint, layout) if self._checkpoint else None
        if len(self._new_params) != layout.total:
            self._new_params = self._new_params.new_zeros(layout.total)

        self._shard = LambShard(self._groups, layout, self._new_params, self._grad_dtype, self._sharers)
        if state is not None:
            self._shard.load(state)
        self._checkpoint = None
        self._arrived.clear()
        if self._overlap_reductions and not self._is_accumulation_step:
            self._reduce()

    def _common_dtype(self) -> torch.dtype:
        """Returns the type in which gradients and parameters travel, which holds those of all parameters."""
        dtypes = {flat_view(it).dtype for it in self._model_params}
        if not dtypes or not dtypes <= {torch.float32, torch.float16, torch.bfloat16}:
            raise ValueError(
                "DistributedFusedLAMB needs trainable parameters of float32, float16 or bfloat16, "
                f"but has {dtypes or 'none'}"
            )
        return functools.reduce(torch.promote_types, dtypes)

    def _choose_layout(self) -> Layout:
        params = self._model_params
        sizes, place = [it.numel() for it in params], (self._chunks, self._group_size, self._rank_in_group)
        storage = self._new_params.untyped_storage().data_ptr()
        is_view = [it.untyped_storage().data_ptr() == storage for it in params]
        if all(is_view):
            return Layout([int(it.storage_offset()) for it in params], sizes, len(self._new_params), *place)
        if any(is_view):
            raise RuntimeError("DistributedFusedLAMB: make all parameters views of _new_params, or none")

        order = list(range(len(params)))
        if not self._set_flat_param_view:
            order = list(dict.fromkeys([*reversed(self._arrived), *order]))
        elif given := self._given_order:
            order.sort(key=lambda index: given[params[index]])
        packed, end = pack([params[index] for index in order])
        offsets = [offset for _, offset in sorted(zip(order, packed, strict=True))]

        # Padding depends on addresses, which differ between runs and ranks. A saved layout or the first
        # rank's settles it.
        choice: list[Any] = [offsets, max(end, len(self._new_params))]
        if (
            self._checkpoint
            and (saved := listed(self._checkpoint)[0].get("layout"))
            and saved["sizes"] == sizes
        ):
            choice = [saved["offsets"], saved["total"]]
        if self._world_size > 1:
            dist.broadcast_object_list(choice)
        return Layout(choice[0], sizes, padded_size(choice[1], *place[:2]), *place)

    def _note_gradient(self, index: int) -> None:
        self._reduced_norm = None
        if self._shard is None:
            self._arrived[index] = None
        elif self._overlap_reductions and not self._is_accumulation_step:
            self._arrived[index] = None
            if len(self._arrived) == len(self._model_params):
                self._reduce()

    def _reduce(self) -> None:
        assert self._shard is not None
        self._arrived.clear()
        self._shard.take_gradients()

        factor: float | Tensor = 1 / self._world_size
        if not self._clip_after_ar:
            self._L2_grad_norm = total_norm([self._shard.flat_grads], self._step.device).view(1)
            if (max_norm := self.defaults["max_grad_norm"]) > 0:
                # A NaN must not reach the padding, which is never written again.
                ratio = max_norm * self._loss_scale() / (self._L2_grad_norm + _CLIP_EPS)
                factor *= ratio.nan_to_num(0.0).clamp(max=1.0)

        self._reduced_norm = self._shard.reduce(factor, self._replicas)
        if self._clip_after_ar:
            self._L2_grad_norm = self._reduced_norm

    def _loss_scale(self) -> float | Tensor:
        if self._global_scale is None:
            raise RuntimeError(
                "DistributedFusedLAMB: call set_global_scale first, with 1 if no loss is scaled"
            )
        return self._on_device(self._global_scale)

    def _on_device(self, number: float | Tensor) -> float | Tensor:
        return number.to(self._step.device, torch.float32) if isinstance(number, Tensor) else float(number)

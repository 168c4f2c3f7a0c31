"""One rank's buffers for `DistributedFusedLAMB`, and the work on them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed import ProcessGroup

from _kiln_apex.master_steps import as_floats, total_norm
from apex.contrib.optimizers._collectives import all_reduce, start_all_gather, start_reduce_scatter, wait
from apex.contrib.optimizers._flat import copy_all, shaped_like
from apex.contrib.optimizers._lamb_layout import STATE_KEYS, Layout
from kiln._lists import TensorList
from kiln.torch._operators import KERNELS


class LambShard:
    """Has float32 state for this rank's elements, and the flat buffers that the ranks exchange.

    Args:
        groups: The parameters of each group, in the order of the layout's offsets.
        new_params: The buffer that parameters are gathered into. They may be views of it.
        ranks: The ranks among which the state is sharded, or None if this one has it all.
    """

    def __init__(
        self,
        groups: Sequence[Sequence[Tensor]],
        layout: Layout,
        new_params: Tensor,
        grad_dtype: torch.dtype,
        ranks: ProcessGroup | None,
    ) -> None:
        def shard_of(whole: Tensor) -> Tensor:
            return whole if layout.ranks == 1 else whole.new_zeros(layout.total // layout.ranks)

        self.layout = layout
        self.flat_grads = new_params.new_zeros(layout.total, dtype=grad_dtype)
        self._params = [it for group in groups for it in group]
        self._ranks = ranks
        self._new_params = new_params
        self._grads, self._copies = shard_of(self.flat_grads), shard_of(new_params)
        self._grad_views, self._new_views = self._views(self.flat_grads), self._views(as_floats(new_params))

        masters = torch.zeros_like(self.flat_grads, dtype=torch.float32)
        copy_all(self._params, self._views(masters))
        masters = layout.share_of(masters).flatten().clone()
        self.state = {key: masters if key == "fp32_p" else torch.zeros_like(masters) for key in STATE_KEYS}
        self._refresh_copies()

        shards = dict(zip(("masters", "m", "v"), self.state.values(), strict=True))
        shards.update(grads=self._grads, params=as_floats(self._copies), updates=torch.zeros_like(masters))
        parts = {name: layout.split(shard) for name, shard in shards.items()}
        self._norms = masters.new_zeros(2, len(self._params))
        self._calls: dict[int, dict[str, Any]] = {}
        end = 0
        for index, group in enumerate(groups):
            span = slice(end, end := end + len(group))
            if group:
                self._calls[index] = {name: TensorList(it[span]) for name, it in parts.items()}
                self._calls[index].update(param_norms=self._norms[0, span], update_norms=self._norms[1, span])

    def load(self, state: Mapping[str, Tensor]) -> None:
        for key, shard in self.state.items():
            shard.copy_(state[key].detach())  # The masters that Apex saves require a gradient.
        self._refresh_copies()

    def take_gradients(self) -> None:
        """Copies the model's gradients into `flat_grads`. A missing gradient counts as zero."""
        pairs = [(param.grad, view) for param, view in zip(self._params, self._grad_views, strict=True)]
        present = [(grad, view) for grad, view in pairs if grad is not None]
        if len(present) < len(pairs):
            self.flat_grads.zero_()
        copy_all([grad for grad, _ in present], [view for _, view in present])

    def reduce(self, factor: float | Tensor, replicas: ProcessGroup | None) -> Tensor:
        """Sums `factor` times `flat_grads` over all ranks, and returns the norm of the sum."""
        if isinstance(factor, Tensor) or factor != 1:
            KERNELS.scale(x=[self.flat_grads], y=[self.flat_grads], scale=factor)
        self._for_each_chunk(start_reduce_scatter, self._grads, self.flat_grads)
        all_reduce(self._grads, replicas)
        return self._across_ranks(total_norm([self._grads], self._grads.device).view(1))

    def update(self, groups: Sequence[dict[str, Any]], lr: float | Tensor, **shared: Any) -> None:
        """Takes a step of the masters. `shared` has the settings of `lamb_updates` that no group has."""
        for index, tensors in self._calls.items():
            group = groups[index]
            KERNELS.lamb_updates(
                **tensors,
                **shared,
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                eps=group["eps"],
                weight_decay=group["weight_decay"],
                bias_correction=float(group["bias_correction"]),
                grad_averaging=bool(group["grad_averaging"]),
            )

        self._across_ranks(self._norms)
        for index, tensors in self._calls.items():
            KERNELS.lamb_apply(
                **{name: it for name, it in tensors.items() if name not in ("grads", "m", "v")},
                lr=lr,
                weight_decay=groups[index]["weight_decay"],
                always_adapt=shared["always_adapt"],
                skip=shared["skip"],
            )

    def gather(self, skip: Tensor) -> None:
        """Gives the model all ranks' new parameters, unless the step was skipped."""
        self._for_each_chunk(start_all_gather, self._new_params, self._copies)

        apart = [
            it
            for it in zip(self._new_views, self._params, strict=True)
            if it[0].data_ptr() != it[1].data_ptr()
        ]
        for dtype in dict.fromkeys(param.dtype for _, param in apart):
            views, params = zip(*(it for it in apart if it[1].dtype == dtype), strict=True)
            KERNELS.cast(x=list(views), y=list(params), skip=skip)

    def _views(self, whole: Tensor) -> list[Tensor]:
        return [shaped_like(whole, *it) for it in zip(self.layout.offsets, self._params, strict=True)]

    def _refresh_copies(self) -> None:
        """A skipped step writes no copies but still gathers them, so they must be right from the start."""
        KERNELS.cast(x=[self.state["fp32_p"]], y=[as_floats(self._copies)])

    def _for_each_chunk(self, start: Callable[..., Any], target: Tensor, source: Tensor) -> None:
        if self._ranks is not None:
            chunks = zip(target.chunk(self.layout.chunks), source.chunk(self.layout.chunks), strict=True)
            wait(*(start(*it, self._ranks) for it in chunks))

    def _across_ranks(self, norms: Tensor) -> Tensor:
        """Turns norms of this rank's elements into those of all ranks' elements, in place."""
        if self._ranks is not None:
            all_reduce(norms.square_(), self._ranks)
            norms.sqrt_()
        return norms

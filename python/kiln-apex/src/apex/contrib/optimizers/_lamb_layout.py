"""Where `DistributedFusedLAMB` keeps each element. Apex's checkpoints are bare shards in this layout."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from apex.contrib.optimizers._flat import round_up

STATE_KEYS = ("fp32_p", "fp32_m", "fp32_v")

Checkpoint = dict[str, Any] | Sequence[dict[str, Any]]
"""Is what one rank has saved, or what all ranks that shared the state have, in their order."""

# A rank's share of a chunk, and the start of most parameters, are multiples of these numbers of elements.
_SHARE_ALIGNMENT = 256
_PARAM_ALIGNMENT = 64


def pack(params: Sequence[Tensor], start: int = 0) -> tuple[list[int], int]:
    """Returns the parameters' offsets in a flat buffer, and their end.

    There is no padding after the first, nor after one that follows its predecessor in memory.
    """
    offsets, end = [], start
    for index, param in enumerate(params):
        offsets.append(end)
        end += param.numel()
        if index > 0 and params[index - 1].data_ptr() + params[index - 1].nbytes != param.data_ptr():
            end = round_up(end, _PARAM_ALIGNMENT)
    return offsets, end


def padded_size(size: int, chunks: int, ranks: int) -> int:
    return round_up(size, _SHARE_ALIGNMENT * chunks * ranks)


@dataclasses.dataclass
class Layout:
    """Cuts a flat buffer into chunks, and each chunk into a share for each rank. Its shares are its shard."""

    offsets: list[int]
    sizes: list[int]
    total: int
    chunks: int
    ranks: int
    rank: int

    def share_of(self, whole: Tensor) -> Tensor:
        """Returns a view of this rank's elements of a flat buffer, with one row for each chunk."""
        return whole.view(self.chunks, self.ranks, -1)[:, self.rank]

    def split(self, shard: Tensor) -> list[Tensor]:
        """Returns each parameter's part of a shard. A part is one stretch even if it spans chunks."""
        share = self.total // (self.chunks * self.ranks)

        def owned_before(offset: int) -> int:
            chunk, within = divmod(offset, share * self.ranks)
            return chunk * share + min(max(within - self.rank * share, 0), share)

        spans = zip(self.offsets, self.sizes, strict=True)
        return [shard[owned_before(start) : owned_before(start + size)] for start, size in spans]


def listed(checkpoint: Checkpoint) -> Sequence[dict[str, Any]]:
    return checkpoint if isinstance(checkpoint, Sequence) else [checkpoint]


def read_shards(checkpoint: Checkpoint, layout: Layout) -> dict[str, Tensor]:
    """Returns the state of the rank that has this layout."""
    checkpoints = listed(checkpoint)
    places = [(len(checkpoints), rank) for rank in range(len(checkpoints))]
    if not isinstance(checkpoint, Sequence):
        places = [(layout.ranks, layout.rank)]

    saved = [_saved_layout(it, layout, *place) for it, place in zip(checkpoints, places, strict=True)]
    if saved == [layout]:
        return {key: checkpoints[0][key] for key in STATE_KEYS}
    if saved[0].sizes != layout.sizes:
        raise ValueError("DistributedFusedLAMB: the checkpoint is of parameters of other sizes")
    if sorted(it.rank for it in saved) != list(range(saved[0].ranks)):
        raise ValueError(
            f"DistributedFusedLAMB: shards {[it.rank for it in saved]} of {saved[0].ranks} do not hold the "
            f"state of shard {layout.rank} of {layout.ranks}. Pass a list of all shards' checkpoints"
        )

    state = {}
    for key in STATE_KEYS:
        old, new = (torch.zeros(it.total, dtype=torch.float32, device="cpu") for it in (saved[0], layout))
        for shard, its_layout in zip(checkpoints, saved, strict=True):
            its_layout.share_of(old).copy_(shard[key].detach().view(its_layout.chunks, -1))
        for source, target, size in zip(saved[0].offsets, layout.offsets, layout.sizes, strict=True):
            new[target : target + size] = old[source : source + size]
        state[key] = layout.share_of(new).reshape(-1)
    return state


def _saved_layout(checkpoint: dict[str, Any], layout: Layout, ranks: int, rank: int) -> Layout:
    """Returns a checkpoint's layout. Apex saves none, so its offsets are taken to be the present ones."""
    if "layout" in checkpoint:
        return Layout(**checkpoint["layout"])

    masters = checkpoint["fp32_p"]
    saved = dataclasses.replace(layout, total=ranks * len(masters), ranks=ranks, rank=rank)

    # The padding is zero, so a value outside the parameters shows that the offsets were others.
    end = max(start + size for start, size in zip(saved.offsets, saved.sizes, strict=True))
    fits = saved.total == padded_size(max(saved.total, end), saved.chunks, saved.ranks)
    if not fits or sum(it.count_nonzero() for it in saved.split(masters)) != masters.count_nonzero():
        raise ValueError(
            "DistributedFusedLAMB: the checkpoint does not fit. Use the model, dwu_num_blocks and "
            "dwu_num_chunks that wrote it. At another dwu_group_size, pass a list of all shards' checkpoints"
        )
    return saved

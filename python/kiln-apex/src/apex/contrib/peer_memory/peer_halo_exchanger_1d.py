"""The class `PeerHaloExchanger1d`."""

from collections.abc import Sequence

from torch import Tensor

from apex.contrib.peer_memory.peer_memory import PeerMemoryPool
from kiln.torch import halo_exchange_


class PeerHaloExchanger1d:
    """Fills the `half_halo` outer rows or columns on each side from the neighbours, or with zeros."""

    def __init__(
        self, ranks: Sequence[int], rank_in_group: int, peer_pool: PeerMemoryPool, half_halo: int
    ) -> None:
        self.ranks, self.peer_rank, self.peer_group_size = ranks, rank_in_group, len(ranks)
        self.peer_pool, self.half_halo = peer_pool, half_halo

    def __call__(
        self,
        y: Tensor,
        H_split: bool = True,
        explicit_nhwc: bool = False,
        numSM: int = 0,
        diagnostics: bool = False,
    ) -> None:
        image = y.detach().permute(0, 3, 1, 2) if explicit_nhwc else y.detach()
        neighbours = self.peer_pool.neighbours(self.peer_rank, self.peer_group_size)
        halo_exchange_(image, neighbours, dim=2 if H_split else 3, halo=self.half_halo)

"""Memory that the ranks of one machine share, and the halo exchange through it."""

from apex.contrib.peer_memory.peer_halo_exchanger_1d import PeerHaloExchanger1d
from apex.contrib.peer_memory.peer_memory import PeerMemoryPool

__all__ = ["PeerHaloExchanger1d", "PeerMemoryPool"]

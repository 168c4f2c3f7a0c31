"""ResNet's bottleneck block with frozen batch norms, whole or split across ranks by rows."""

from apex.contrib.bottleneck.bottleneck import Bottleneck, SpatialBottleneck
from apex.contrib.bottleneck.halo_exchangers import (
    HaloExchangerAllGather,
    HaloExchangerNoComm,
    HaloExchangerPeer,
    HaloExchangerSendRecv,
)

__all__ = [
    "Bottleneck",
    "HaloExchangerAllGather",
    "HaloExchangerNoComm",
    "HaloExchangerPeer",
    "HaloExchangerSendRecv",
    "SpatialBottleneck",
]

"""CUDA kernels that ship as text: compiled at first use for the exact GPU, cached on disk, and launched.

`Program` has your own kernels, `kiln.ops` has kiln's operations for any array library, and `kiln.torch` has
them for PyTorch. Importing any of these loads no CUDA library and starts no thread.
"""

from __future__ import annotations

import sys

from kiln import _native
from kiln._arguments import Strided
from kiln._errors import ArgumentError, ArgumentTypeError, CompileError, DriverError, Error
from kiln._program import Kernel, Program
from kiln._runtime import configure, synchronize

# Importing `typing` alone would take longer than all of this package does, so what needs it is imported when
# it is first used.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from kiln import ops
    from kiln._deploy import Preload, WarmReport, preload, warm
    from kiln._peers import Neighbours, PeerPool, make_nccl_id
    from kiln._reports import Counters, Device, KernelInfo, counters, devices
    from kiln._tensor_map import TensorMap
    from kiln._tune import Candidate, Trial, Tuned, find_tuned, tune
else:
    _DEFERRED = {
        "kiln._deploy": ("Preload", "WarmReport", "preload", "warm"),
        "kiln._peers": ("Neighbours", "PeerPool", "make_nccl_id"),
        "kiln._reports": ("Counters", "Device", "KernelInfo", "counters", "devices"),
        "kiln._tensor_map": ("TensorMap",),
        "kiln._tune": ("Candidate", "Trial", "Tuned", "find_tuned", "tune"),
    }

    def __getattr__(name: str) -> object:
        if name in ("ops", "torch"):
            __import__(f"kiln.{name}")
            return sys.modules[f"kiln.{name}"]
        for module, names in _DEFERRED.items():
            if name in names:
                return getattr(__import__(module, fromlist=names), name)
        raise AttributeError(f"module 'kiln' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]


__version__: str = _native.version()

__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "Candidate",
    "CompileError",
    "Counters",
    "Device",
    "DriverError",
    "Error",
    "Kernel",
    "KernelInfo",
    "Neighbours",
    "PeerPool",
    "Preload",
    "Program",
    "Strided",
    "TensorMap",
    "Trial",
    "Tuned",
    "WarmReport",
    "configure",
    "counters",
    "devices",
    "find_tuned",
    "make_nccl_id",
    "ops",
    "preload",
    "synchronize",
    "tune",
    "warm",
]

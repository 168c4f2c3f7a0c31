"""The allocator that calls `ncclMemAlloc`. PyTorch has one from 2.7 on."""

from typing import Any

import torch
import torch.distributed as dist

from _kiln_apex import devices


def get_nccl_allocator() -> Any:
    if torch.__version__ < "2.7":
        raise RuntimeError(f"NCCL's allocator needs PyTorch 2.7 or later, but this is {torch.__version__}")
    if dist.group.WORLD is None:
        raise RuntimeError("NCCL's allocator needs torch.distributed.init_process_group('nccl') first")
    backend: Any = dist.group.WORLD._get_backend(devices.current_gpu())
    return backend.mem_allocator

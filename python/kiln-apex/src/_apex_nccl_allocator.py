"""An allocator for PyTorch that calls `ncclMemAlloc`."""

import ctypes
import functools
from typing import Any

import torch

from kiln import _native


@functools.cache
def get_nccl_allocator() -> Any:
    if not hasattr(torch.cuda, "MemPool") or not torch.distributed.is_nccl_available():
        raise RuntimeError(
            f"NCCL's allocator needs a PyTorch with NCCL and MemPool, unlike {torch.__version__}"
        )

    # PyTorch has loaded NCCL, and a search from its own module finds that very library.
    nccl = ctypes.CDLL(torch._C.__file__)
    allocate, free = (ctypes.cast(it, ctypes.c_void_p).value for it in (nccl.ncclMemAlloc, nccl.ncclMemFree))
    return torch._C._cuda_customAllocator(*_native.adapt_nccl_memory(allocate=allocate, free=free))

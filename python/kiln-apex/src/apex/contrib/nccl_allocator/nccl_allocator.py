"""A memory pool on `ncclMemAlloc`."""

import inspect
import os
from contextlib import ExitStack, suppress
from typing import Any

import torch
import torch.distributed as dist

from _apex_nccl_allocator import get_nccl_allocator
from _kiln_apex import devices


def init() -> None:
    """Turns NVLink SHARP on. Call it before making a process group."""
    os.environ.update(NCCL_NVLS_ENABLE="1", TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK="0")


def create_nccl_mem_pool(symmetric: bool | None = None) -> "torch.cuda.MemPool":
    allocator = get_nccl_allocator()
    keywords: dict[str, Any] = {
        it: symmetric
        for it in ("symmetric", "symm_mem")
        if it in inspect.signature(torch.cuda.MemPool).parameters
    }
    if symmetric and not keywords:
        raise ValueError(
            "this PyTorch's MemPool is not symmetric by itself. Use register_mem_pool(pool, symm=True)"
        )
    return torch.cuda.MemPool(allocator, **{} if symmetric is None else keywords)


class nccl_mem:
    """A context whose tensors come from `pool`. At its end, it registers the pool's memory with `group`."""

    def __init__(
        self,
        pool: "torch.cuda.MemPool",
        enabled: bool = True,
        device: torch.device | str | int | None = None,
        group: "dist.ProcessGroup | None" = None,
    ) -> None:
        self.pool, self.enabled, self.device, self.group = pool, enabled, device, group
        self._exits = ExitStack()

    def __enter__(self) -> None:
        if self.enabled:
            device = devices.current_gpu() if self.device is None else torch.device(self.device)
            backend: Any = (self.group or dist.distributed_c10d._get_default_group())._get_backend(device)
            self._exits.enter_context(torch.cuda.use_mem_pool(self.pool, device))
            self._exits.callback(self._register, backend)

            # Memory cannot be registered twice, and a pool that was never registered raises.
            with suppress(RuntimeError):
                backend.deregister_mem_pool(self.pool)

    def _register(self, backend: Any) -> None:
        # A group that has not communicated yet raises, and its memory works unregistered.
        with suppress(RuntimeError):
            backend.register_mem_pool(self.pool)

    def __exit__(self, *_: object) -> None:
        self._exits.close()

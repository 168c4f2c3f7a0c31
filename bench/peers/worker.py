"""A process that times the operations' peers."""

import contextlib
import importlib
from multiprocessing.synchronize import Lock

import torch._functorch.config
import torch._inductor.config
import triton

from peers import measure_case
from peers.turns import turns
from tables import Case


def start(lock: Lock) -> None:
    turns.lock = lock
    triton.knobs.runtime.jit_cache_hook = lambda **_: turns.give_way()
    triton.knobs.runtime.jit_post_compile_hook = lambda **_: turns.take()

    torch._inductor.config.compile_threads = 1
    torch._functorch.config.force_non_lazy_backward_lowering = True
    torch._functorch.config.donated_buffer = False  # or a backward pass could run only once

    # Importing is slow too, and needs no turn.
    for module in ("torch._inductor.compile_fx", "liger_kernel.ops"):
        with contextlib.suppress(ImportError):
            importlib.import_module(module)


def measure(case: Case, peers: list[str]) -> dict[str, float]:
    with turns.turn():
        return measure_case(case, peers)

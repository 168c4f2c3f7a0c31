"""Device time for PyTorch code, measured as kiln_bench measures kiln's."""

import statistics
from collections.abc import Callable

import torch

BATCHES = 7
CALLS_PER_BATCH = 20
DELAY_CYCLES = 20_000_000  # about 10 ms, in which Python queues the whole batch

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def device_time(call: Callable[[], object]) -> float:
    times: list[float] = []
    for _ in range(BATCHES + 1):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda._sleep(DELAY_CYCLES)
        start.record()
        for _ in range(CALLS_PER_BATCH):
            call()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1e3 / CALLS_PER_BATCH)
    return statistics.median(times[1:])  # the first batch warms up


def compiled(function: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    """Compiled afresh for the shapes of its first call, which is torch.compile at its fastest."""
    torch.compiler.reset()
    result: Callable[..., torch.Tensor] = torch.compile(function, dynamic=False)
    return result


def require_close(got: torch.Tensor, want: torch.Tensor) -> None:
    """Loose enough for peers that round more than once."""
    error = float((got.double() - want).norm() / want.norm())
    if not error < (1e-5 if got.dtype == torch.float32 else 1e-2):
        raise ValueError(f"its result is off by {error:.1e}")

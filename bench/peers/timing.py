"""Device time for PyTorch code, measured as kiln_bench measures kiln's."""

import statistics
import time
from collections.abc import Callable, Mapping

import torch

BATCHES = 7
CALLS_PER_BATCH = 20
LONGEST_BATCH_SECONDS = 0.1
CYCLES_PER_SECOND = 2e9  # about
CACHE_FLUSH_BYTES = 1 << 28
ROTATED_BYTES = 400e6  # A smaller input is one of several, so that none stays in L2.
ROUNDS = 3


def calls_per_batch(call: Callable[[int], object]) -> int:
    """Fewer than usual of a slow one."""
    call(0)
    torch.cuda.synchronize()
    began = time.perf_counter()
    call(0)
    torch.cuda.synchronize()
    return max(1, min(CALLS_PER_BATCH, int(LONGEST_BATCH_SECONDS / (time.perf_counter() - began))))


def device_time(call: Callable[[int], object], batches: int = BATCHES) -> float:
    """`call` is given its number, for rotating through buffers."""
    calls = calls_per_batch(call)
    torch.zeros(CACHE_FLUSH_BYTES, dtype=torch.uint8, device="cuda")
    times: list[float] = []
    queueing: list[float] = []
    for batch in range(batches + 1):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        # The delay outlasts Python's queueing of the batch, going by the quickest so far: one that fills the
        # driver's queue waits for the delay itself.
        torch.cuda._sleep(int((3 * min(queueing, default=0) + 1e-3) * CYCLES_PER_SECOND))
        began = time.perf_counter()
        start.record()
        for i in range(calls):
            call(batch * calls + i)
        end.record()
        queueing.append(time.perf_counter() - began)
        end.synchronize()
        times.append(start.elapsed_time(end) * 1e3 / calls)
    return statistics.median(times[1:])  # the first batch warms up


def times_in_turns(calls: Mapping[str, Callable[[int], object]], rounds: int = ROUNDS) -> dict[str, float]:
    """Taking turns gives each the same temperature and clock."""
    times = [[device_time(it, batches=1) for it in calls.values()] for _ in range(rounds)]
    return dict(zip(calls, map(statistics.median, zip(*times, strict=True)), strict=True))


def host_time(call: Callable[[int], object]) -> float:
    """From an idle GPU until a batch has run."""
    times = []
    for _ in range(BATCHES + 1):
        torch.cuda.synchronize()
        began = time.perf_counter()
        for i in range(CALLS_PER_BATCH):
            call(i)
        torch.cuda.synchronize()
        times.append((time.perf_counter() - began) * 1e6 / CALLS_PER_BATCH)
    return statistics.median(times[1:])

"""Times the installed Python package. Each case's baseline is what it is held to, timed in the same run."""

import functools
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Literal, get_args

import torch
from torch.testing import assert_close

import kiln.torch
from kiln import ops
from peers import dense, optim, runtime
from peers.timing import device_time, times_in_turns
from peers.trial import DTYPES, require_close
from tables import Case, Results

Call = Callable[[], object]
MeasureCpp = Callable[[str], Results]

PRODUCTS = (((8192, 16384, 4096), "bf16"), ((16384, 3072, 768), "f16"))
Activation = Literal["", "relu", "gelu_tanh", "gelu_erf"]


def case(name: str, us: float, baseline: float, peers: dict[str, float] | None = None) -> Case:
    return Case(family="python", name=name, us=us, floor_us=baseline, problem={}, peers=peers or {})


def in_turns(calls: list[Call], batches: int, calls_per_batch: int, waits: bool) -> list[float]:
    """Returns the median microseconds of each call. With `waits`, those include the wait for the GPU."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(batches + 1):
        for call, own in zip(calls, times, strict=True):
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(calls_per_batch):
                call()
            if waits:
                torch.cuda.synchronize()
            own.append((time.perf_counter() - start) * 1e6 / calls_per_batch)
    return [statistics.median(it[1:]) for it in times]


def import_time(module: str) -> float:
    script = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    return 1e6 * statistics.median(
        float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(9)
    )


def launch_cases(bare_us: float, first_us: float, peers: list[str]) -> Iterator[Case]:
    yield case("import kiln, against json", import_time("kiln"), import_time("json"))
    names = [it for it in ("kiln", *peers) if it in runtime.SAXPYS]
    times = {it: runtime.trials(it)["warm"]["first_launch"] for it in names}
    yield case("first launch with a warm cache, against C++", times.pop("kiln"), first_us, times)

    launches = [runtime.SAXPYS[it]().make() for it in names]
    times = dict(zip(names, in_turns(launches, 101, 200, waits=False), strict=True))
    yield case("launch, against the bare driver", times.pop("kiln"), bare_us, times)


def norm_cases() -> Iterator[Case]:
    norms = [it(1024, device="cuda") for it in (kiln.torch.LayerNorm, torch.nn.LayerNorm)]
    x, dy = torch.randn(8, 1024, device="cuda", requires_grad=True), torch.randn(8, 1024, device="cuda")

    def both_passes(norm: torch.nn.Module) -> object:
        return torch.autograd.grad(norm(x), (x, *norm.parameters()), dy)

    assert_close(*map(both_passes, norms))
    forward: list[Call] = [functools.partial(it, x) for it in norms]
    with torch.no_grad():
        inference = in_turns(forward, 51, 200, waits=False)
    training = in_turns(forward, 51, 200, waits=False)
    both = in_turns([functools.partial(both_passes, it) for it in norms], 51, 100, waits=False)
    for name, (us, baseline) in (
        ("without a gradient", inference),
        ("forward", training),
        ("both passes", both),
    ):
        yield case(f"small LayerNorm {name}, against PyTorch", us, baseline)


def adamw_case(name: str, sizes: list[int]) -> Case:
    models = [[torch.ones(it, device="cuda", requires_grad=True) for it in sizes] for _ in range(2)]
    for ours, theirs in zip(*models, strict=True):
        ours.grad = theirs.grad = torch.randn_like(ours)
    steps: list[Call] = [kiln.torch.AdamW(models[0]).step, torch.optim.AdamW(models[1], fused=True).step]
    for step in steps:
        step()
    assert_close(models[0], models[1])

    us, baseline = in_turns(steps, 9, 10, waits=True)
    return case(f"AdamW {name}, against PyTorch's fused one", us, baseline)


def large_cases(measure_cpp: MeasureCpp) -> Iterator[Case]:
    x = torch.randn(32768, 4096, device="cuda", dtype=torch.bfloat16)
    weight, bias = torch.ones_like(x[0]), torch.zeros_like(x[0])
    calls: dict[str, Callable[[int], object]] = {
        "layer_norm 32768x4096 bf16": lambda _: kiln.torch.layer_norm(x, [4096], weight, bias),
        "rms_norm 32768x4096 bf16": lambda _: kiln.torch.rms_norm(x, [4096], weight),
        "softmax 32768x4096 bf16": lambda _: kiln.torch.softmax(x, -1),
    }
    for name, call in calls.items():
        yield case(f"{name}, against C++", device_time(call), measure_cpp(name)["cases"][0]["us"])


def product_case(shape: tuple[int, int, int], dtype: str, activation: Activation) -> Case:
    """Large products run at the card's power limit, so only times that are taken in turns can be compared."""
    rows, outputs, inputs = shape
    x, weight, bias, y = (
        torch.randn(it, device="cuda", dtype=DTYPES[dtype])
        for it in ((rows, inputs), (outputs, inputs), (outputs,), (rows, outputs))
    )
    weight /= inputs**0.5

    def theirs(_: int) -> torch.Tensor:
        return dense.ACTIVATIONS[activation](torch.nn.functional.linear(x, weight, bias))

    def ours(_: int) -> object:
        return ops.linear(x, weight, bias=bias, y=y, activation=activation or "none")

    times = times_in_turns({"kiln": ours, "eager": theirs}, rounds=9)
    require_close([y[:8]], [theirs(0)[:8]], 1e-2)
    name = " ".join(filter(None, ["linear", activation, "x".join(map(str, shape)), dtype]))
    return case(f"{name}, against PyTorch", times["kiln"], times["eager"])


def measure(measure_cpp: MeasureCpp, peers: list[str]) -> Results:
    """`measure_cpp` runs the cases of kiln_bench that have a text in their names."""
    results = measure_cpp("launch of a held kernel")
    first_us = measure_cpp("first launch, warm cache")["cases"][0]["us"]
    results["cases"] = [
        *launch_cases(results["cases"][0]["floor_us"], first_us, peers),
        *norm_cases(),
        adamw_case("GPT-2 medium", optim.MODELS["gpt2_medium"]),
        adamw_case("4000x4096", optim.MODELS["small"]),
        *large_cases(measure_cpp),
        *(product_case(*size, activation) for size in PRODUCTS for activation in get_args(Activation)),
    ]
    return results

"""Times other libraries on the cases that kiln_bench reported.

Each family has a module of its name here, with `measure(peer, problem)`. That returns microseconds, or None
if the peer has no such operation.
"""

import importlib
import importlib.metadata
import importlib.util
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

from tables import HOST_FAMILIES, Case

# The module that each peer needs.
MODULES = {
    "eager": "torch",
    "torch.compile": "torch",
    "fused": "torch",
    "foreach": "torch",
    "Liger": "liger_kernel",
    "torchaudio": "torchaudio",
    "CuPy": "cupy",
    "Triton": "triton",
}
NAMES = list(MODULES)


def version_of(module: str) -> str:
    distribution = importlib.metadata.packages_distributions().get(module, [module])[0]
    return importlib.metadata.version(distribution)


def installed(skipped: list[str]) -> dict[str, str]:
    """The peers that can be imported, with their versions."""
    return {
        peer: version_of(module)
        for peer, module in MODULES.items()
        if peer not in skipped and importlib.util.find_spec(module)
    }


def measure_case(case: Case, peers: list[str]) -> dict[str, float]:
    """A peer that fails, or gives a wrong result, is reported and left out."""
    times = {}
    for peer in peers:
        try:
            us = importlib.import_module(f"peers.{case['family']}").measure(peer, case["problem"])
        except Exception as error:
            print(f"{case['name']}: {peer} failed: {str(error).strip()[:200]}", file=sys.stderr)
            continue
        if us is not None:
            times[peer] = us
    return times


def counts_host(case: Case) -> bool:
    """Such a case is timed last and alone, when nothing is being compiled."""
    return case["problem"]["op"] == "train" or case["problem"].get("model") == "small"


def measure(cases: list[Case], peers: list[str], jobs: int) -> None:
    """Adds to the `peers` of each case, unless its family has timed them itself."""
    on_device = []
    for case in cases:
        # The host's times would suffer from compiles on the other cores.
        case["peers"] |= measure_case(case, peers) if case["family"] == "runtime" else {}
        if case["family"] not in HOST_FAMILIES and importlib.util.find_spec("torch"):
            on_device.append(case)
    if not on_device:
        return

    from peers import worker

    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(jobs, context, worker.start, (context.Lock(),)) as pool:
        futures = [
            None if counts_host(case) else pool.submit(worker.measure, case, peers) for case in on_device
        ]
        for case, future in sorted(zip(on_device, futures, strict=True), key=lambda it: it[1] is None):
            case["peers"] |= (future or pool.submit(worker.measure, case, peers)).result()
            times = ", ".join(f"{peer} {us:.2f} us" for peer, us in case["peers"].items())
            print(f"{case['name']}: kiln {case['us']:.2f} us, {times}", file=sys.stderr)

"""Times other libraries on the cases that kiln_bench reported.

Each family has a module of its name here, with `measure(peer, problem)`. That returns microseconds, or None
if the peer has no such operation.
"""

import importlib
import importlib.metadata
import importlib.util
import sys

from tables import Case

# The module that each peer needs.
MODULES = {
    "eager": "torch",
    "torch.compile": "torch",
    "Liger": "liger_kernel",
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


def measure(case: Case, peers: list[str]) -> dict[str, float]:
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

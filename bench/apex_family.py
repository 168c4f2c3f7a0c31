"""Times the same Python calls on kiln-apex and on an installed Apex, with the host's time.

Both are imported as `apex`, so each has a process of its own. The two take turns.
"""

import functools
import importlib
import importlib.machinery
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from torch import Tensor

from peers.optim import MODELS
from peers.trial import require_close
from tables import Case

KILN_APEX = Path(__file__).resolve().parent.parent / "python/kiln-apex/src"
BATCHES = 15
SECONDS_PER_BATCH = 0.02
CHECKED_ELEMENTS = 4096

Call = Callable[[], Tensor]


def noise(*shape: int, dtype: torch.dtype = torch.float16) -> Tensor:
    return torch.randn(shape, dtype=dtype, device="cuda")


def passes(function: Callable[[Tensor], Tensor], x: Tensor, parameters: list[Tensor], both: bool) -> Call:
    dy = torch.randn_like(function(x.requires_grad_()))
    if not both:
        return lambda: function(x)
    return lambda: torch.autograd.grad(function(x), (x, *parameters), dy)[0]


def norm(kind: str, shape: tuple[int, ...], both: bool) -> Call:
    module = getattr(importlib.import_module("apex.normalization"), kind)(shape[-1]).to(
        "cuda", torch.bfloat16
    )
    return passes(module, noise(*shape, dtype=torch.bfloat16), list(module.parameters()), both)


def softmax(kind: str, shape: tuple[int, ...], both: bool) -> Call:
    """Apex no longer has Python for these extensions, so this calls them as Megatron-LM does."""
    extension, x, dy = importlib.import_module(f"scaled_{kind}_softmax_cuda"), noise(*shape), noise(*shape)
    masks = [noise(shape[0], 1, *shape[2:]) > 1] if kind == "masked" else []

    def call() -> Tensor:
        y: Tensor = extension.forward(x, *masks, 0.5)
        return extension.backward(dy, y, 0.5) if both else y

    return call


def cross_entropy(shape: tuple[int, ...], both: bool) -> Call:
    loss = importlib.import_module("apex.contrib.xentropy").SoftmaxCrossEntropyLoss.apply
    labels = torch.randint(shape[1], shape[:1], device="cuda")
    return passes(lambda x: loss(x, labels, 0.1, 0, True), noise(*shape), [], both)


def step(kind: str, sizes: list[int]) -> Call:
    params = [noise(it, dtype=torch.float32) for it in sizes]
    for param in params:
        param.grad = torch.randn_like(param)
    optimizer = getattr(importlib.import_module("apex.optimizers"), kind)(params, lr=0.5)
    return lambda: optimizer.step() or params[0]


def cases() -> Iterator[tuple[str, Callable[[], Call]]]:
    functions: list[tuple[str, Callable[..., Call], list[tuple[int, ...]]]] = [
        ("FusedLayerNorm", functools.partial(norm, "FusedLayerNorm"), [(8, 1024), (32768, 4096)]),
        ("FusedRMSNorm", functools.partial(norm, "FusedRMSNorm"), [(8, 1024), (32768, 4096)]),
        ("masked softmax", functools.partial(softmax, "masked"), [(1, 4, 64, 64), (4, 16, 2048, 2048)]),
        (
            "causal softmax",
            functools.partial(softmax, "upper_triang_masked"),
            [(8, 64, 64), (64, 2048, 2048)],
        ),
        ("cross entropy", cross_entropy, [(8, 1024), (8192, 50257)]),
    ]
    for name, make, shapes in functions:
        for shape in shapes:
            for both, words in ((False, "forward"), (True, "both passes")):
                yield f"{name} {'x'.join(map(str, shape))}, {words}", functools.partial(make, shape, both)

    models = {
        "16x4096": MODELS["small"][:16],
        "4000x4096": MODELS["small"],
        "GPT-2 medium": MODELS["gpt2_medium"],
    }
    for kind in ("FusedAdam", "FusedLAMB"):
        for name, sizes in models.items():
            yield f"{kind} {name}", functools.partial(step, kind, sizes)


class Side:
    """Is the state of one of the two processes."""

    call: Call

    @staticmethod
    def start(is_kiln: bool) -> None:
        sys.path[:0] = [str(KILN_APEX)] if is_kiln else []

    @staticmethod
    def prepare(name: str) -> list[float]:
        """Returns some of the first call's result."""
        torch.manual_seed(0)
        Side.call = dict(cases())[name]()
        return Side.call().flatten()[-CHECKED_ELEMENTS:].tolist()

    @staticmethod
    def time(calls: int) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            Side.call()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls


def has_apex() -> bool:
    found = importlib.machinery.PathFinder.find_spec("amp_C")
    return found is not None and isinstance(found.loader, importlib.machinery.ExtensionFileLoader)


def measure() -> list[Case]:
    context, results = multiprocessing.get_context("spawn"), []
    with (
        ProcessPoolExecutor(1, context, Side.start, (True,)) as ours,
        ProcessPoolExecutor(1, context, Side.start, (False,)) as theirs,
    ):
        for name, _ in cases():
            got, wanted = (
                torch.tensor(it.result())
                for it in [side.submit(Side.prepare, name) for side in (ours, theirs)]
            )
            require_close([got], [wanted], 3e-2)

            seconds = max(side.submit(Side.time, 5).result() for side in (ours, theirs))
            calls = max(5, round(SECONDS_PER_BATCH / seconds))
            turns = [
                [side.submit(Side.time, calls).result() for side in (ours, theirs)] for _ in range(BATCHES)
            ]
            us, baseline = (1e6 * statistics.median(it) for it in zip(*turns, strict=True))
            results.append(Case(family="apex", name=name, us=us, floor_us=baseline, problem={}, peers={}))
    return results

"""Times every row operation at many widths, so that no cliff hides between the other families' shapes.

Each case has about 2^27 elements in dense rows. Its floor counts each tensor of the call once.
"""

import itertools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from kiln import ops
from peers.timing import device_time
from peers.trial import DTYPES, require_close
from tables import Case

ELEMENTS = 1 << 27
EPS = 1e-5
# The plans change at powers of two of elements or of packs, so these have both sides of each.
WIDTHS = (
    *(32, 33, 40, 50, 64, 65, 72, 77, 100, 127, 128, 129, 136, 197, 200, 256, 257, 264, 320, 384),
    *(500, 512, 513, 520, 577, 768, 1000, 1024, 1025, 1032, 1536, 2048, 2049, 2056, 2560, 3001),
    *(4096, 4099, 4104, 5120, 8192, 8193, 8200, 12288, 16384, 16385, 16392, 20001, 28672, 32768),
    *(32776, 50257, 65536, 65544, 100003, 131072, 131080, 200000, 262143, 262144),
)
ENDS = [0, 1, -2, -1]  # These rows are checked.

Arguments = dict[str, Any]


class Memory:
    """Holds the tensors that all cases of one type share."""

    def __init__(self, dtype: torch.dtype) -> None:
        self.flat = [torch.randn(ELEMENTS, dtype=dtype, device="cuda") for _ in range(3)]

    def matrices(self, width: int) -> list[Tensor]:
        """Returns two inputs and an output."""
        return [it[: ELEMENTS // width * width].view(-1, width) for it in self.flat]


class Trial(NamedTuple):
    arguments: Arguments
    check: Callable[[], tuple[Sequence[Tensor], Sequence[Tensor]]]
    """Returns what the operation has written, and what it should have."""


def per_row(x: Tensor) -> Tensor:
    return x.new_zeros(len(x), dtype=torch.float32)


def gradient_at_ends(formula: Callable[[Tensor], Tensor], x: Tensor, dy: Tensor) -> Tensor:
    wide = x[ENDS].double().requires_grad_()
    return torch.autograd.grad(formula(wide), wide, dy[ENDS].double())[0]


def norm(op: str, x: Tensor, dy: Tensor, out: Tensor) -> Trial:
    is_layer = op.startswith("layer")
    weight, bias = (torch.randn_like(x[0]) for _ in range(2))

    def formula(it: Tensor) -> Tensor:
        if is_layer:
            return functional.layer_norm(it, weight.shape, weight.double(), bias.double(), EPS)
        return functional.rms_norm(it, weight.shape, weight.double(), EPS)

    if not op.endswith("backward"):
        arguments = {"x": x, "weight": weight, "y": out} | ({"bias": bias} if is_layer else {})
        return Trial(arguments, lambda: ([out[ENDS]], [formula(x[ENDS].double())]))

    statistics = {it: per_row(x) for it in ("mean", "rstd")[not is_layer :]}
    getattr(ops, op.removesuffix("_backward"))(x, y=out, **statistics)
    sums = {it: torch.empty_like(weight) for it in ("dbias", "dweight")[not is_layer :]}

    def check() -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        centred = x - statistics.get("mean", per_row(x))[:, None]
        dweight = (centred * statistics["rstd"][:, None] * dy).sum(0)
        return [out[ENDS], sums["dweight"]], [gradient_at_ends(formula, x, dy), dweight]

    return Trial({"dy": dy, "x": x, "weight": weight, "dx": out, **statistics, **sums}, check)


def softmax(op: str, x: Tensor, dy: Tensor, out: Tensor) -> Trial:
    if op == "softmax":
        return Trial({"x": x, "y": out}, lambda: ([out[ENDS]], [x[ENDS].double().softmax(-1)]))
    y, seed = x[ENDS].double(), dy[ENDS].double()
    dx = y * (seed - (y * seed).sum(-1, keepdim=True))
    return Trial({"y": x, "dy": dy, "dx": out}, lambda: ([out[ENDS]], [dx]))


def cross_entropy(op: str, x: Tensor, _: Tensor, out: Tensor) -> Trial:
    labels, loss = torch.randint(x.shape[1], x.shape[:1], device="cuda"), per_row(x)

    def formula(it: Tensor) -> Tensor:
        return functional.cross_entropy(it, labels[ENDS], reduction="none")

    arguments = {"logits": x, "labels": labels}
    if op == "cross_entropy":
        return Trial(arguments | {"loss": loss}, lambda: ([loss[ENDS]], [formula(x[ENDS].double())]))
    if op == "cross_entropy_backward":
        arguments |= {"logsumexp": ops.cross_entropy(x, labels, loss=loss, logsumexp=True)[1]}
    else:
        arguments |= {"loss": loss}
    dlogits = gradient_at_ends(formula, x, torch.ones_like(loss))
    return Trial(arguments | {"dlogits": out}, lambda: ([out[ENDS]], [dlogits]))


OPERATIONS: dict[str, Callable[[str, Tensor, Tensor, Tensor], Trial]] = {
    "layer_norm": norm,
    "layer_norm_backward": norm,
    "rms_norm": norm,
    "rms_norm_backward": norm,
    "softmax": softmax,
    "softmax_backward": softmax,
    "cross_entropy": cross_entropy,
    "cross_entropy with gradient": cross_entropy,
    "cross_entropy_backward": cross_entropy,
}


def prepared(op: str, width: int, memory: Memory) -> tuple[Trial, Callable[[int], object]]:
    trial = OPERATIONS[op](op, *memory.matrices(width))
    function = getattr(ops, op.split()[0])
    return trial, lambda _: function(**trial.arguments)


def measure_case(op: str, dtype: str, width: int, memory: Memory, bytes_per_us: float) -> Case:
    trial, call = prepared(op, width, memory)
    us = device_time(call, batches=1)
    require_close(*trial.check(), 1e-4 if dtype == "f32" else 1e-2)
    return Case(
        family="sweep",
        name=f"{op} {width} {dtype}",
        us=us,
        floor_us=sum(it.nbytes for it in trial.arguments.values()) / bytes_per_us,
        problem={"op": op, "dtype": dtype, "width": width},
        peers={},
    )


def measure(copy_gb_per_s: float) -> list[Case]:
    memories = {it: Memory(DTYPES[it]) for it in ("bf16", "f32")}
    cases = list(itertools.product(OPERATIONS, memories, WIDTHS))

    # The norms have a kernel for each width, so all cores compile those first.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda it: prepared(it[0], it[2], memories[it[1]])[1](0) is None, cases))
    return [measure_case(*it, memories[it[1]], copy_gb_per_s * 1e3) for it in cases]

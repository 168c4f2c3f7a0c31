from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from peers.timing import DTYPES, compiled, device_time, require_close

EPS = 1e-5

Norm = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


def eager(op: str) -> Norm:
    if op == "layer_norm":
        return lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias, EPS)
    return lambda x, weight, _: functional.rms_norm(x, weight.shape, weight, EPS)


def liger(op: str) -> Norm:
    from liger_kernel.ops.layer_norm import LigerLayerNormFunction
    from liger_kernel.ops.rms_norm import LigerRMSNormFunction

    if op == "layer_norm":
        return lambda x, weight, bias: LigerLayerNormFunction.apply(x, weight, bias, EPS)
    return lambda x, weight, _: LigerRMSNormFunction.apply(x, weight, EPS)


NORMS: dict[str, Callable[[str], Norm]] = {
    "eager": eager,
    "torch.compile": lambda op: compiled(eager(op)),
    "Liger": liger,
}


def measure(peer: str, problem: dict[str, Any]) -> float | None:
    if peer not in NORMS:
        return None

    norm = NORMS[peer](problem["op"])
    rows, cols = problem["rows"], problem["cols"]
    x, weight, bias = (
        torch.randn(shape, dtype=DTYPES[problem["dtype"]], device="cuda")
        for shape in ((rows, cols), (cols,), (cols,))
    )

    want = eager(problem["op"])(x[-4:].double(), weight.double(), bias.double())
    require_close(norm(x, weight, bias)[-4:], want)
    return device_time(lambda: norm(x, weight, bias))

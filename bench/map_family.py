"""Times `map` and the operations that are built on it, beside PyTorch. The floor counts each tensor once."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from kiln import ops
from peers.timing import device_time
from peers.trial import DTYPES, as_tuple, require_close
from tables import Case

ROWS = 32768


class Formula(NamedTuple):
    name: str
    ours: Callable[..., object]
    """Takes the inputs, and then the outputs."""
    theirs: Callable[..., Tensor | Sequence[Tensor]]
    inputs: list[Tensor]


def mapped(text: str, inputs: str, **written: str) -> Callable[..., object]:
    """Each of the other arguments has the names of some tensors, with spaces between."""

    def call(*tensors: Tensor) -> None:
        rest = iter(tensors)
        groups = {"inputs": inputs, **written}
        named: dict[str, Any] = {
            kind: {it: next(rest) for it in names.split()} for kind, names in groups.items()
        }
        ops.map(text, **named)

    return call


def swiglu_backward(dy: Tensor, gate: Tensor, up: Tensor) -> Sequence[Tensor]:
    return torch.ops.aten.silu_backward(dy * up, gate), dy * functional.silu(gate)


def formulas(dtype: torch.dtype) -> Iterator[Formula]:
    def noise(*shape: int) -> Tensor:
        return torch.randn(shape, dtype=dtype, device="cuda")

    x, y, z = (noise(ROWS, 4096) for _ in range(3))
    other = torch.float32 if dtype == torch.bfloat16 else torch.bfloat16
    yield Formula("add", lambda a, b, y: ops.add(a, b, y=y), torch.add, [x, y])
    yield Formula("convert", lambda x, y: ops.convert(x, y=y), lambda x: x.to(other), [x])
    yield Formula(
        "swiglu of two halves",
        lambda gate, up, y: ops.swiglu(gate, up, y=y),
        lambda gate, up: functional.silu(gate) * up,
        [*noise(ROWS, 8192).chunk(2, 1)],
    )
    yield Formula(
        "swiglu backward",
        lambda *it: ops.swiglu_backward(*it[:3], dgate=it[3], dup=it[4]),
        swiglu_backward,
        [x, y, z],
    )
    yield Formula(
        "geglu", lambda gate, up, y: ops.geglu(gate, up, y=y), lambda a, b: functional.gelu(a) * b, [x, y]
    )

    scaled = mapped("y = relu(x * scale + bias)", "x scale bias", outputs="y")
    for cols in (4096, 4099):
        inputs = [noise(ROWS, cols), noise(ROWS, 1), noise(cols)]
        yield Formula(f"broadcast of width {cols}", scaled, lambda x, a, b: (x * a + b).relu(), inputs)
    yield Formula(
        "mixed types",
        mapped("y = keep ? a : b", "keep a b", outputs="y"),
        lambda keep, a, b: torch.where(keep, a, b.to(dtype)),
        [z > 0, x, y.to(other)],
    )

    add = mapped("y = a + b", "a b", outputs="y")
    for side in (12288, 12289):
        yield Formula(f"transposed of side {side}", add, torch.add, [noise(side, side), noise(side, side).T])
    images = noise(128, 256, 56, 56)
    last = images.to(memory_format=torch.channels_last)
    yield Formula("transposed channels", add, torch.add, [images, last])

    for name, axes in (("rows", [1]), ("columns", [0]), ("all", [0, 1])):
        dot = functools.partial(lambda axes, a, b: (a * b).sum(axes, keepdim=True), axes)
        yield Formula(f"sums of {name}", mapped("s = a * b", "a b", sums="s"), dot, [x, y])
    yield Formula(
        "maxima of rows", mapped("m = fabsf(x)", "x", maxima="m"), lambda x: x.abs().amax(1, True), [x]
    )
    yield Formula(
        "output and sums of columns",
        mapped("dx = y > 0 ? dy : 0; dbias = dx", "dy y", outputs="dx", sums="dbias"),
        lambda dy, y: (dx := torch.where(y > 0, dy, 0), dx.sum(0)),
        [x, y],
    )


def measure_formula(formula: Formula, dtype: str, bytes_per_us: float, peers: Sequence[str]) -> Case:
    expected = as_tuple(formula.theirs(*formula.inputs))
    outputs = [torch.empty(it.shape, dtype=it.dtype, device="cuda") for it in expected]
    us = device_time(lambda _: formula.ours(*formula.inputs, *outputs))

    wide = [it.float() if it.is_floating_point() else it for it in formula.inputs]
    require_close(outputs, as_tuple(formula.theirs(*wide)), 1e-2)

    def time_of(peer: str) -> float:
        torch.compiler.reset()
        function = formula.theirs if peer == "eager" else torch.compile(formula.theirs, dynamic=False)
        return device_time(lambda _: function(*formula.inputs))

    return Case(
        family="map",
        name=f"{formula.name} {dtype}",
        us=us,
        floor_us=sum(it.nbytes for it in [*formula.inputs, *outputs]) / bytes_per_us,
        problem={},
        peers={it: time_of(it) for it in peers},
    )


def measure(copy_gb_per_s: float, peers: Sequence[str]) -> list[Case]:
    return [
        measure_formula(formula, dtype, copy_gb_per_s * 1e3, peers)
        for dtype in ("bf16", "f32")
        for formula in formulas(DTYPES[dtype])
    ]

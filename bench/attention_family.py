"""Times attention beside PyTorch's cuDNN and flash back ends. All take turns in one process.

Training cases have 16,384 tokens, and heads that come to 2,048 features. Their floor is the time that a large
matmul takes for as many operations. The floor of decoding is a copy of as many bytes as the cache has.
"""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from kiln import ops
from peers.timing import ROTATED_BYTES, device_time, times_in_turns
from peers.trial import require_close
from tables import Case

TOKENS = 16384
FEATURES = 2048
BACK_ENDS = {"cudnn": SDPBackend.CUDNN_ATTENTION, "flash": SDPBackend.FLASH_ATTENTION}

Call = Callable[[int], Sequence[Tensor]]


class Training(NamedTuple):
    head_size: int
    length: int
    """In a packed batch, lengths are drawn from 32 up to this."""

    causal: bool = False
    packed: bool = False
    dropout: float = 0.0
    backward: str = ""
    """Is "unordered" or "repeatable", or empty for the forward pass."""

    portable: bool = False

    def name(self) -> str:
        words = [f"{'to ' * self.packed}{self.length}x{self.head_size}"]
        words += [it for it in ("causal", "packed", "dropout", "portable") if getattr(self, it)]
        return " ".join([f"{self.backward} backward" if self.backward else "forward", *words])


def training_cases() -> Iterator[Training]:
    both = (False, True)
    for head_size, lengths in ((128, (4096, 8192, 16384)), (64, (512, 2048, 8192)), (256, (4096,))):
        yield from (Training(head_size, *it) for it in itertools.product(lengths, both))
    yield from (Training(64, it, packed=True) for it in (512, 4096))
    yield from (Training(64, it, dropout=0.1) for it in (512, 2048))
    for backward in ("unordered", "repeatable"):
        yield from (
            Training(*it, backward=backward) for it in itertools.product((64, 128), (2048, 8192), both)
        )
    yield Training(64, 2048, dropout=0.1, backward="unordered")
    yield Training(256, 4096, backward="unordered")
    for backward in ("", "unordered"):
        shapes = itertools.product((64, 128), (2048, 8192), both)
        yield from (Training(*it, backward=backward, portable=True) for it in shapes)


def noise(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.bfloat16, device="cuda")


def packed_lengths(longest: int) -> list[int]:
    generator = torch.Generator().manual_seed(0)
    lengths: list[int] = []
    while sum(lengths) < TOKENS:
        lengths.append(int(torch.randint(32, longest + 1, (), generator=generator)))
    return lengths


@contextlib.contextmanager
def deterministic(is_wanted: bool) -> Iterator[None]:
    """PyTorch's filling of new memory would slow the peer down, and is not needed for it to repeat."""
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.use_deterministic_algorithms(is_wanted)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def ours(case: Training, inputs: list[Tensor], offsets: Tensor | None) -> Call:
    q, k, v, d_o = (it.detach() for it in inputs)
    arguments: dict[str, Any] = {"q": q, "k": k, "v": v, "o": torch.empty_like(q), "query_offsets": offsets}
    arguments |= {"statistics": q.new_empty(*q.shape[:-1], 2, dtype=torch.float32), "causal": case.causal}
    arguments |= {"dropout": case.dropout, "portable": case.portable}
    ops.attention(**arguments)
    if not case.backward:
        return lambda _: [ops.attention(**arguments)]

    gradients = {it: torch.empty_like(q) for it in ("dq", "dk", "dv")}
    arguments |= {"d_o": d_o, "unordered": case.backward == "unordered", **gradients}
    return lambda _: ops.attention_backward(**arguments)


def theirs(case: Training, peer: str, inputs: list[Tensor], offsets: Tensor | None) -> Call:
    q, k, v, d_o = inputs

    def forward(_: int) -> Sequence[Tensor]:
        if offsets is None:
            with sdpa_kernel(BACK_ENDS[peer]):
                return [functional.scaled_dot_product_attention(q, k, v, None, case.dropout, case.causal)]
        sizes = (offsets, offsets, case.length, case.length)
        if peer == "flash":
            return [torch.ops.aten._flash_attention_forward(q, k, v, *sizes, 0.0, False, False)[0]]
        return [torch.ops.aten._cudnn_attention_forward(q, k, v, None, *sizes, True, 0.0, False, False)[0]]

    (o,) = forward(0)
    return (lambda _: torch.autograd.grad(o, (q, k, v), d_o, retain_graph=True)) if case.backward else forward


def measure_training(case: Training, operations_per_us: float) -> Case:
    heads, offsets = FEATURES // case.head_size, None
    if case.packed:
        lengths = packed_lengths(case.length)
        offsets = torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32, device="cuda")
        inputs = [noise(sum(lengths), heads, case.head_size) for _ in range(4)]
    else:
        lengths = [case.length] * (TOKENS // case.length)
        inputs = [noise(len(lengths), case.length, heads, case.head_size).transpose(1, 2) for _ in range(4)]
    for tensor in inputs[:3]:
        tensor.requires_grad_()

    calls = {"kiln": ours(case, inputs, offsets)}
    with deterministic(case.backward == "repeatable"):
        for peer in ["flash"] if case.portable or case.backward == "repeatable" else BACK_ENDS:
            calls[peer] = theirs(case, peer, inputs, offsets)
            if not case.dropout:
                require_close(calls["kiln"](0), calls[peer](0), 3e-2)
        times = times_in_turns(calls)

    pairs = sum(it * (it + 1) / 2 if case.causal else it * it for it in lengths)
    operations = 4 * FEATURES * pairs * (2.5 if case.backward else 1)
    us = times.pop("kiln")
    problem = {"tflop_per_s": round(operations / us / 1e6)}
    return Case(
        family="attention",
        name=case.name(),
        us=us,
        floor_us=operations / operations_per_us,
        problem=problem,
        peers=times,
    )


def measure_decoding(batch: int, keys: int, page_size: int, bytes_per_us: float) -> Case:
    """Has 32 heads on 8, of size 128. Pages are dealt at random."""
    q, lengths = noise(batch, 32, 1, 128), torch.full((batch,), keys, dtype=torch.int32, device="cuda")
    o, size = torch.empty_like(q), 2 * batch * keys * 8 * 128 * 2
    shape = (batch * keys // page_size, page_size) if page_size else (batch, keys)
    caches = [
        [noise(*shape, 8, 128).transpose(1, 2) for _ in "kv"] for _ in range(math.ceil(ROTATED_BYTES / size))
    ]
    table = torch.randperm(shape[0], device="cuda").int().view(batch, -1) if page_size else None

    def kiln(call: int) -> Sequence[Tensor]:
        k, v = caches[call % len(caches)]
        return [ops.attention_decode(q=q, k=k, v=v, lengths=lengths, page_table=table, o=o)]

    def peer(name: str, call: int) -> Sequence[Tensor]:
        k, v = caches[call % len(caches)]
        with sdpa_kernel(BACK_ENDS[name]):
            return [functional.scaled_dot_product_attention(q, k, v, enable_gqa=True)]

    calls: dict[str, Call] = {"kiln": kiln}
    for name in [] if page_size else BACK_ENDS:
        calls[name] = functools.partial(peer, name)
        require_close(kiln(0), calls[name](0), 3e-2)
    times = times_in_turns(calls)
    name = f"decoding {batch}x{keys}{f' in pages of {page_size}' * (page_size > 0)}"
    return Case(
        family="attention",
        name=name,
        us=times.pop("kiln"),
        floor_us=size / bytes_per_us,
        problem={},
        peers=times,
    )


def measure(copy_gb_per_s: float) -> list[Case]:
    side = 8192
    left, right = noise(side, side), noise(side, side)
    operations_per_us = 2 * side**3 / device_time(lambda _: left @ right)

    decoding = [(1, 131072, 0), (16, 8192, 0), (128, 1024, 0), (16, 8192, 16), (1, 25600, 0), (25, 1024, 0)]
    return [
        *(measure_training(it, operations_per_us) for it in training_cases()),
        *(measure_decoding(*it, copy_gb_per_s * 1e3) for it in decoding),
    ]


def peer_versions() -> dict[str, str]:
    return {"cudnn": str(torch.backends.cudnn.version()), "flash": f"of PyTorch {torch.__version__}"}

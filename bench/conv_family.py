"""Times convolutions and bottleneck blocks beside cuDNN in benchmark mode, and the loading of a file.

The layers are those of ResNet-50 at batch 128, and of a detector with that backbone on two images of
800 x 1344. All are bf16 and channels-last. A case's floor is the longer of two times: that of a large matmul
with as many operations, and that of a copy of as many bytes.
"""

import functools
import importlib.metadata
import math
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

import kiln.torch
from kiln import ops
from peers.timing import ROTATED_BYTES, device_time, times_in_turns
from peers.trial import require_close
from tables import Case

PASSES = ("forward", "input gradient", "weight gradient")
RESNET_STAGES = ((56, 56, 64), (28, 28, 128), (14, 14, 256), (7, 7, 512))
DETECTOR_STAGES = ((200, 336, 64), (100, 168, 128), (50, 84, 256), (25, 42, 512))
LOADED_BYTES = 2 << 30

Call = Callable[[int], Sequence[Tensor]]


class Rates(NamedTuple):
    operations_per_us: float
    bytes_per_us: float

    def floor_us(self, operations: float, size: float) -> float:
        return max(operations / self.operations_per_us, size / self.bytes_per_us)


class Layer(NamedTuple):
    batch: int
    height: int
    width: int
    channels: int
    filters: int
    taps: int = 1
    stride: int = 1

    def output_sides(self) -> tuple[int, int]:
        return math.ceil(self.height / self.stride), math.ceil(self.width / self.stride)

    def operations(self) -> int:
        return 2 * self.batch * math.prod(self.output_sides()) * self.filters * self.channels * self.taps**2

    def image_bytes(self) -> int:
        return (
            2
            * self.batch
            * (self.height * self.width * self.channels + math.prod(self.output_sides()) * self.filters)
        )

    def text(self) -> str:
        stride = f" stride {self.stride}" * (self.stride > 1)
        return f"{self.batch}x{self.height}x{self.width} {self.channels} to {self.filters}{stride}"

    def weight(self) -> Tensor:
        return image(self.filters, self.channels, self.taps, self.taps) / math.sqrt(
            self.channels * self.taps**2
        )


def image(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.bfloat16, device="cuda").contiguous(
        memory_format=torch.channels_last
    )


def layers() -> Iterator[Layer]:
    yield from (Layer(128, height, width, it, it, 3) for height, width, it in RESNET_STAGES)
    yield from (Layer(128, 2 * height, 2 * width, it, it, 3, 2) for height, width, it in RESNET_STAGES[1:])
    yield from (Layer(2, height, width, it, it, 3) for height, width, it in DETECTOR_STAGES)
    yield from (Layer(2, height, width, 256, 256, 3) for height, width, it in DETECTOR_STAGES if it != 256)
    for batch, (height, width, it) in [*((128, it) for it in RESNET_STAGES), (2, DETECTOR_STAGES[0])]:
        yield from (Layer(batch, height, width, it, 4 * it), Layer(batch, height, width, 4 * it, it))
    yield Layer(128, 224, 224, 3, 64, 7, 2)


def case_of(name: str, calls: dict[str, Call], floor_us: float, operations: float) -> Case:
    times = times_in_turns(calls)
    us = times.pop("kiln")
    return Case(
        family="conv",
        name=name,
        us=us,
        floor_us=floor_us,
        problem={"tflop_per_s": round(operations / us / 1e6)},
        peers=times,
    )


def measure_layer(layer: Layer, rates: Rates) -> Iterator[Case]:
    count = math.ceil(ROTATED_BYTES / layer.image_bytes())
    xs = [image(layer.batch, layer.channels, layer.height, layer.width) for _ in range(count)]
    dys = [image(layer.batch, layer.filters, *layer.output_sides()) for _ in range(count)]
    weight, stride, padding = layer.weight(), layer.stride, layer.taps // 2

    def ours(kind: int, call: int) -> Sequence[Tensor]:
        x, dy, filters = (it.permute(0, 2, 3, 1) for it in (xs[call % count], dys[call % count], weight))
        options: dict[str, Any] = {"stride": stride, "padding": padding}
        if kind == 0:
            return [ops.conv2d(x, filters, **options).permute(0, 3, 1, 2)]
        return [
            ops.conv2d_backward(dy, x, filters, dx=kind == 1, dweight=kind == 2, **options).permute(
                0, 3, 1, 2
            )
        ]

    def theirs(kind: int, call: int) -> Sequence[Tensor]:
        x, dy = xs[call % count], dys[call % count]
        if kind == 0:
            return [functional.conv2d(x, weight, None, stride, padding)]
        geometry = ([stride] * 2, [padding] * 2, [1, 1], False, [0, 0], 1)
        return [
            torch.ops.aten.convolution_backward(
                dy, x, weight, None, *geometry, [kind == 1, kind == 2, False]
            )[kind - 1]
        ]

    for kind, title in enumerate(PASSES):
        calls: dict[str, Call] = {
            "kiln": functools.partial(ours, kind),
            "eager": functools.partial(theirs, kind),
        }
        require_close(calls["kiln"](0), calls["eager"](0), 1e-2)
        name = f"{layer.taps}x{layer.taps} {title} {layer.text()}"
        yield case_of(
            name, calls, rates.floor_us(layer.operations(), layer.image_bytes()), layer.operations()
        )


def blocks() -> Iterator[list[Layer]]:
    """Yields the layers of each stage's first block, which has a shortcut, and of its other blocks."""
    for batch, stages in ((128, RESNET_STAGES), (2, DETECTOR_STAGES)):
        for height, width, hidden in stages:
            middle = [
                Layer(batch, height, width, hidden, hidden, 3),
                Layer(batch, height, width, hidden, 4 * hidden),
            ]
            stride = 1 if hidden == 64 else 2
            first = Layer(batch, stride * height, stride * width, stride * hidden, hidden, 1, stride)
            if batch == 128:
                yield [first, *middle, first._replace(filters=4 * hidden)]
            yield [Layer(batch, height, width, 4 * hidden, hidden), *middle]


def measure_block(block: list[Layer], rates: Rates, peers: Sequence[str]) -> Case:
    first, stride = block[0], block[0].stride
    x = image(first.batch, first.channels, first.height, first.width).relu().requires_grad_()
    dy = image(first.batch, block[2].filters, *first.output_sides())
    weights = [it.weight().requires_grad_() for it in block]
    scales, biases = ([image(1, it.filters, 1, 1) / 8 + mean for it in block] for mean in (1, 0))
    vectors = [[it.flatten() for it in kind] for kind in (scales, biases)]

    def plain(x: Tensor) -> Tensor:
        def layer(i: int, of: Tensor) -> Tensor:
            return (
                functional.conv2d(of, weights[i], None, stride if i in (0, 3) else 1, int(i == 1)) * scales[i]
                + biases[i]
            )

        return (
            layer(2, layer(1, layer(0, x).relu()).relu()) + (layer(3, x) if len(weights) == 4 else x)
        ).relu()

    def both_passes(function: Callable[[Tensor], Tensor], _: int) -> Sequence[Tensor]:
        y = function(x)
        return [y, *torch.autograd.grad(y, [x, *weights], dy)]

    torch.compiler.reset()
    functions = {
        "kiln": lambda x: kiln.torch.bottleneck(x, weights, *vectors, stride=stride),
        **{it: plain if it == "eager" else torch.compile(plain, dynamic=False) for it in peers},
    }
    calls: dict[str, Call] = {name: functools.partial(both_passes, it) for name, it in functions.items()}
    for peer in peers:
        # Rounding moves a few values across ReLU's kink, which changes the gradients by more than itself.
        require_close(calls["kiln"](0), calls[peer](0), 0.15)

    floor_us = 3 * sum(
        rates.floor_us(it.operations(), it.image_bytes() if it.stride == 1 else 0) for it in block
    )
    name = f"block {first._replace(filters=block[2].filters).text()}"
    return case_of(name, calls, floor_us, 3 * sum(it.operations() for it in block))


def wall_time(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    torch.cuda.synchronize()
    return (time.perf_counter() - began) * 1e6


def measure_loading(tensors: int) -> Case:
    """The floor is a copy from pinned memory. PyTorch's allocator keeps the device memory between loads."""
    pinned = torch.randint(256, (LOADED_BYTES,), dtype=torch.uint8, device="cuda").cpu().pin_memory()
    parts = {f"tensor{i}": it.view(torch.bfloat16) for i, it in enumerate(pinned.chunk(tensors))}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        safetensors.torch.save_file(parts, path)
        calls: dict[str, Callable[[], object]] = {
            "kiln": lambda: kiln.torch.load_safetensors(path),
            "safetensors": lambda: safetensors.torch.load_file(path, "cuda"),
            "floor": pinned.cuda,
        }
        for name, it in kiln.torch.load_safetensors(path).items():
            if not it.view(torch.uint8).equal(parts[name].view(torch.uint8).cuda()):
                raise ValueError(f"{name} was loaded wrongly")
        rounds = [[wall_time(it) for it in calls.values()] for _ in range(5)]
    us, theirs, floor_us = map(statistics.median, zip(*rounds, strict=True))
    return Case(
        family="conv",
        name=f"loading 2 GiB in {tensors} tensors",
        us=us,
        floor_us=floor_us,
        problem={},
        peers={"safetensors": theirs},
    )


def measure(copy_gb_per_s: float, peers: Sequence[str]) -> list[Case]:
    torch.backends.cudnn.benchmark = True
    square = image(1, 1, 8192, 8192)[0, 0]
    rates = Rates(2 * len(square) ** 3 / device_time(lambda _: square @ square), copy_gb_per_s * 1e3)
    return [
        *(case for layer in layers() for case in measure_layer(layer, rates)),
        *(measure_block(it, rates, peers) for it in blocks()),
        *map(measure_loading, (16, 512)),
    ]


def peer_versions() -> dict[str, str]:
    return {
        "cudnn": str(torch.backends.cudnn.version()),
        "safetensors": importlib.metadata.version("safetensors"),
    }

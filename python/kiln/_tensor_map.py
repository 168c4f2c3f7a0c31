"""Tensor maps, through which a kernel moves tiles with the tensor memory accelerator (TMA)."""

from __future__ import annotations

import operator
import struct
from collections.abc import Sequence
from typing import SupportsIndex

from kiln import _native
from kiln._errors import ArgumentTypeError
from kiln._runtime import RUNTIME


def _packed(name: str, sizes: Sequence[SupportsIndex]) -> bytes:
    try:
        return struct.pack(f"{len(sizes)}q", *map(operator.index, sizes))
    except (TypeError, struct.error):
        raise ArgumentTypeError(f"{name} is {sizes!r}, but must have an integer for each axis") from None


class TensorMap(bytes):
    """The argument for a parameter `const __grid_constant__ CUtensorMap`. It keeps its array alive.

    Axes are in the order of the array's, with the dense one last. A kernel gives a tile's coordinates in
    the opposite order. A launch takes its GPU and stream from its arrays and not from its maps, so name
    `stream` if it has none.

    Args:
        array: Has one to five axes, and elements of 1, 2, 4 or 8 bytes.
        box: The size of a tile on each axis.
        steps: A tile takes every so many elements on each axis. By default it takes all.
        swizzle_bytes: Shared memory is swizzled in spans of 32, 64 or 128 bytes, or for 0 not at all.
        l2_promotion_bytes: The L2 cache fetches 64, 128 or 256 bytes at once, or for 0 only what is needed.
        fills_with_nan: Whether elements outside the array read as NaN, and not as 0.
        stream: Names the GPU for an array that does not.
    """

    array: object

    def __new__(
        cls,
        array: object,
        box: Sequence[SupportsIndex],
        *,
        steps: Sequence[SupportsIndex] | None = None,
        swizzle_bytes: int = 0,
        l2_promotion_bytes: int = 0,
        fills_with_nan: bool = False,
        stream: object = None,
    ) -> TensorMap:
        encoded = _native.encode_tensor_map(
            runtime=RUNTIME,
            array=array,
            box=_packed("box", box),
            steps=_packed("steps", [1] * len(box) if steps is None else steps),
            swizzle_bytes=swizzle_bytes,
            l2_promotion_bytes=l2_promotion_bytes,
            fills_with_nan=int(fills_with_nan),
            stream=stream,
        )
        made = super().__new__(cls, encoded)
        made.array = array
        return made

    def __reduce__(self) -> str:
        raise TypeError("a tensor map holds an address on the GPU, and so cannot be copied or pickled")

"""bench/kernels/saxpy.cu in Triton."""

import triton
import triton.language as tl


@triton.jit
def saxpy(a: float, x: tl.tensor, y: tl.tensor, n: int) -> None:
    i = tl.program_id(0) * 32 + tl.arange(0, 32)
    tl.store(y + i, tl.load(y + i, mask=i < n) + a * tl.load(x + i, mask=i < n), mask=i < n)

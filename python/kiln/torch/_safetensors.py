"""Loading a checkpoint straight onto a GPU."""

import os

import torch
from torch import Tensor

from kiln import _native
from kiln._errors import ArgumentTypeError
from kiln._runtime import RUNTIME, native_path

_DTYPE_NAMES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E8M0": "float8_e8m0fnu",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def load_safetensors(
    path: str | os.PathLike[str], device: torch.device | str | int = "cuda"
) -> dict[str, Tensor]:
    """Returns all tensors of a safetensors file, an index of shards, or a model's folder, on a GPU."""
    checkpoint, stored = _native.open_safetensors(path=native_path(path))
    tensors = {}
    for name, kind, shape in stored:
        dtype = getattr(torch, _DTYPE_NAMES.get(kind, ""), None)
        if dtype is None:
            raise ArgumentTypeError(
                f"load_safetensors: {name!r} has the type {kind}, which this PyTorch lacks"
            )
        tensors[name] = torch.empty(shape, dtype=dtype, device=device)
    arrays = [it.view(-1).view(torch.uint8) for it in tensors.values()]
    _native.load_safetensors(runtime=RUNTIME, checkpoint=checkpoint, arrays=arrays)
    return tensors

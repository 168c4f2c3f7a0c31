"""A file that tensors are loaded from and saved to, as their raw bytes."""

import os

import torch
from torch import Tensor

import kiln
from kiln import ops
from kiln.torch._tensors import as_bits


def _in_memory_order(tensor: Tensor) -> Tensor:
    """Returns a view whose row-major order is that of the memory, which Apex moves as it lies."""
    bits = as_bits(torch.view_as_real(tensor) if tensor.is_complex() else tensor)
    return bits.permute(sorted(range(bits.dim()), key=bits.stride, reverse=True))


class _GDSFile:
    """The modes "r" and "w" take cuFile where the machine has a direct path. "rn" and "wn" never do.

    The first save replaces all of the file. Each transfer starts at `offset`, and is whole or raises.
    """

    def __init__(self, filename: str | None = None, mode: str = "") -> None:
        self.close()
        if filename is not None:
            self.open(filename, mode)

    def open(self, filename: str, mode: str) -> None:
        if mode not in ("r", "w", "rn", "wn"):
            raise kiln.ArgumentError(f"the mode is {mode!r}, but must be 'r', 'w', 'rn' or 'wn'")
        if mode.startswith("r") and not os.path.isfile(filename):
            raise kiln.ArgumentError(f"there is no file {filename}")
        if not os.path.isdir(os.path.dirname(filename) or "."):
            raise kiln.ArgumentError(f"there is no folder for {filename}")
        self._path, self._mode, self._has_saved = os.path.abspath(filename), mode, False

    def close(self) -> None:
        self._mode = ""

    def __enter__(self) -> "_GDSFile":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _require(self, mode: str) -> None:
        if self._mode != mode:
            raise kiln.ArgumentError(f"this needs a file that is open in the mode {mode!r}")

    def _load(self, mode: str, tensor: Tensor, offset: int) -> None:
        self._require(mode)
        tensors = [{"tensor": _in_memory_order(tensor), "offset": offset}]
        ops.load_tensors(path=self._path, tensors=tensors, route="automatic" if mode == "r" else "buffered")

    def _save(self, mode: str, tensor: Tensor, offset: int) -> None:
        self._require(mode)
        tensors = [{"tensor": _in_memory_order(tensor), "offset": offset}]
        ops.save_tensors(
            path=self._path,
            tensors=tensors,
            truncate=not self._has_saved,
            route="automatic" if mode == "w" else "buffered",
        )
        self._has_saved = True

    def load_data(self, tensor: Tensor, offset: int = 0) -> None:
        self._load("r", tensor, offset)

    def load_data_no_gds(self, tensor: Tensor, offset: int = 0) -> None:
        self._load("rn", tensor, offset)

    def save_data(self, tensor: Tensor, offset: int = 0) -> None:
        self._save("w", tensor, offset)

    def save_data_no_gds(self, tensor: Tensor, offset: int = 0) -> None:
        self._save("wn", tensor, offset)

"""Runs kiln's scoring of 2:4 sparsity on matrices that may be in the host's memory."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

import kiln.ops
from _kiln_apex import devices

Array = NDArray[Any]

# A stripe is this many adjacent columns, of which each row keeps two.
STRIPE = 4


def weight_on_gpu(matrix: Array | torch.Tensor) -> torch.Tensor:
    """Returns the matrix in a type and on a device that kiln's search takes."""
    if matrix.ndim != 2 or matrix.shape[1] % STRIPE != 0:
        raise ValueError(f"the matrix has the shape {tuple(matrix.shape)}, but must be [rows, 4 * stripes]")
    if not isinstance(matrix, torch.Tensor):
        matrix = torch.from_numpy(np.array(matrix, dtype=np.float32))

    device = matrix.device if devices.is_on_gpu(matrix) else devices.current_gpu()
    return matrix.detach().to(device, torch.float32).contiguous()


def indices_beside(weight: torch.Tensor, indices: ArrayLike) -> torch.Tensor:
    return torch.from_numpy(np.array(indices, dtype=np.int32, order="C")).to(weight.device)


def kept_magnitude(matrix: Array | torch.Tensor) -> float:
    return float(kiln.ops.kept_magnitude(weight_on_gpu(matrix)))


def best_permutations(matrix: Array, groups: ArrayLike, table: ArrayLike) -> tuple[Array, Array]:
    """Returns, for each group of stripes, the best gain over the table's first row, and its row."""
    weight = weight_on_gpu(matrix)
    gains, rows = kiln.ops.score_permutations(
        weight, indices_beside(weight, groups), indices_beside(weight, table)
    )
    return gains.cpu().numpy(), rows.cpu().numpy()


def search_order(matrix: Array | torch.Tensor, **settings: Any) -> list[int]:
    """Returns the order of columns that `kiln.ops.search_permutation` finds with these settings."""
    order: list[int] = kiln.ops.search_permutation(weight_on_gpu(matrix), order=True, **settings).tolist()
    return order

"""Apex's extension for scoring orders of columns under 2:4 sparsity.

All arrays are NumPy's, and flat. Each function writes into its last arguments, and returns 0.
"""

import numpy as np

import kiln.ops
from _kiln_apex import permutation_search as _search
from _kiln_apex.permutation_search import STRIPE, Array


def _rows_of(name: str, array: Array, rows: int, cols: int) -> Array:
    if np.size(array) < rows * cols:
        raise ValueError(f"{name} has {np.size(array)} elements, but must hold {rows} x {cols}")
    return np.ravel(array)[: rows * cols].reshape(rows, cols)


def _indices_of(name: str, array: Array, rows: int, cols: int, limit: int) -> Array:
    indices = _rows_of(name, array, rows, cols)
    if ((indices < 0) | (indices >= limit)).any():
        raise ValueError(f"{name} holds {indices.min()} to {indices.max()}, but must hold 0 to {limit - 1}")
    return indices


def _write(name: str, output: Array, values: Array) -> None:
    if output.size < values.size:
        raise ValueError(f"{name} has {output.size} elements, but must hold {values.size}")
    output.flat[: values.size] = values.ravel()


def sum_after_2_to_4(
    matrix: Array,
    rows: int,
    cols: int,
    start_col: int,
    end_col: int,
    blocks: int,
    threads: int,
    output: Array,
) -> int:
    """Sums the magnitudes kept in a range of columns. kiln chooses its own `blocks` and `threads`."""
    if not 0 <= start_col <= end_col <= cols or start_col % STRIPE != 0 or end_col % STRIPE != 0:
        raise ValueError(f"columns {start_col} to {end_col} are not whole stripes of four among {cols}")

    kept = _search.kept_magnitude(_rows_of("matrix", matrix, rows, cols)[:, start_col:end_col])
    _write("output", output, np.array(kept))
    return 0


def build_permute_map(
    matrix: Array,
    rows: int,
    cols: int,
    stripes: Array,
    num_groups: int,
    group_width: int,
    permutations: Array,
    perm_length: int,
    improvements: Array,
    best_indices: Array,
) -> int:
    """Finds the best of `permutations` for each group of `group_width` stripes, and its gain."""
    if group_width < 1 or perm_length != group_width * STRIPE:
        raise ValueError(f"perm_length is {perm_length}, but must be 4 for each of {group_width} stripes")

    gains, best = _search.best_permutations(
        _rows_of("matrix", matrix, rows, cols),
        _indices_of("stripes", stripes, num_groups, group_width, cols // STRIPE),
        _indices_of("permutations", permutations, permutations.size // perm_length, perm_length, perm_length),
    )
    _write("improvements", improvements, gains)
    _write("best_indices", best_indices, best)
    return 0


def check_permutations(
    matrix: Array,
    rows: int,
    cols: int,
    stripe_groups: Array,
    group_width: int,
    num_groups: int,
    permutations: Array,
    num_permutations: int,
    improvement: Array,
    permutation: Array,
) -> int:
    """Finds the best of `permutations` for the first group of stripes, which is all that Apex's reads."""
    length = group_width * STRIPE
    table = _rows_of("permutations", permutations, num_permutations, length)
    return build_permute_map(
        matrix, rows, cols, stripe_groups, 1, group_width, table, length, improvement, permutation
    )


def build_swap_map(matrix: Array, rows: int, cols: int, stripe_pairs: Array, output: Array) -> int:
    """Scores the 16 swaps of two columns for each pair of stripes."""
    pairs = _indices_of("stripe_pairs", stripe_pairs, stripe_pairs.size // 2, 2, cols // STRIPE)
    weight = _search.weight_on_gpu(_rows_of("matrix", matrix, rows, cols))
    gains = kiln.ops.score_swaps(weight, _search.indices_beside(weight, pairs))
    _write("output", output, gains.cpu().numpy())
    return 0

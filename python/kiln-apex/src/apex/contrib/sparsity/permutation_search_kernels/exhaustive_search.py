"""The search that tries every way to distribute the columns within small groups of stripes."""

import itertools
import math
import time
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from _kiln_apex.permutation_search import STRIPE, Array, search_order

from ._left_out import left_out

# The groups of three stripes grow with the cube of the width, so a wider matrix is searched in halves.
_MOST_COLUMNS_FOR_TRIPLES = 512

__getattr__ = left_out(
    __name__,
    "is_canonical generate_unique_combinations search_matrix collect_stripes generate_stripe_groups "
    "apply_stripe_group_permutation build_stripe_map use_stripe_map",
    "Exhaustive_Search or kiln.ops.score_permutations",
)


def drawn_seed() -> int:
    """Draws a seed for kiln's search, so that `numpy.random.seed` makes it repeat as it does Apex's."""
    return int(np.random.randint(2**31 - 1))


def search_stripe_groups(matrix: Array | torch.Tensor, group_columns: int, escapes: int) -> list[int]:
    """Returns the order found with groups of `group_columns` columns, where -1 means the whole matrix."""
    columns = matrix.shape[-1]
    if group_columns == -1 or group_columns >= columns:
        group_columns, escapes = max(columns, 2 * STRIPE), 0
    if group_columns not in (8, 12, 16):
        raise ValueError(
            f"groups of {group_columns} columns cannot be searched: set stripe_group_size to 8, 12 or 16"
        )

    if group_columns == 12 and columns > _MOST_COLUMNS_FOR_TRIPLES:
        half = columns // (2 * STRIPE) * STRIPE
        order = search_stripe_groups(matrix[:, :half], 12, escapes)
        order += [half + column for column in search_stripe_groups(matrix[:, half:], 12, escapes)]
        # Pairs of stripes are cheap, so the search across the halves can afford many escapes.
        return [order[column] for column in search_stripe_groups(matrix[:, order], 8, 10 * max(escapes, 100))]

    return search_order(matrix, group_stripes=group_columns // STRIPE, escapes=escapes, seed=drawn_seed())


def Exhaustive_Search(
    matrix: Array,
    stripe_group_size: int = -1,
    escape_attempts: int = 0,
    permutation: Sequence[int] | None = None,
) -> tuple[Array, float, list[int]]:
    """Returns the reordered matrix, the seconds taken, and `permutation` reordered in the same way."""
    start = time.perf_counter()
    order = search_stripe_groups(matrix, stripe_group_size, escape_attempts)
    labels = order if permutation is None else [permutation[column] for column in order]
    return matrix[:, order], time.perf_counter() - start, labels


def predict_unique_combinations(C: int, M: int) -> int:
    """Counts the ways to distribute C columns among stripes of M, where no order matters."""
    if C % M != 0:
        raise ValueError(f"{C} columns do not make whole stripes of {M}")
    return math.prod(math.comb(left - 1, M - 1) for left in range(C, 0, -M))


def generate_all_unique_combinations(C: int, M: int, must_use_all_groups: bool = False) -> Array:
    """Lists the ways to distribute C columns among stripes of M, with the identity first."""

    def partitions(columns: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
        if not columns:
            yield ()
            return
        for others in itertools.combinations(columns[1:], M - 1):
            for rest in partitions(tuple(column for column in columns[1:] if column not in others)):
                yield (columns[0], *others, *rest)

    return np.fromiter(partitions(tuple(range(C))), (np.int64, (C,)), predict_unique_combinations(C, M))

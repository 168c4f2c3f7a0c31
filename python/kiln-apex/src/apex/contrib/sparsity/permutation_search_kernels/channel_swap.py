"""The greedy search that swaps two columns at a time."""

import time
from collections.abc import Sequence

import numpy as np
import torch

import kiln.ops
from _kiln_apex.permutation_search import STRIPE, Array, indices_beside, kept_magnitude, weight_on_gpu

from ._left_out import left_out
from .permutation_utilities import try_swap as try_swap

# A gain below this share of a stripe's magnitude may be rounding, on which the search would never end.
_LEAST_GAIN = 1e-6

__getattr__ = left_out(
    __name__,
    "stripes_and_swap_idx_to_columns columns_to_stripes_and_swap_idx build_stripe_pairs compute_swap_map "
    "build_swap_map use_swap_map",
    "Channel_Swap or kiln.ops.score_swaps",
)


def _climb(weight: torch.Tensor, order: Array, least_gain: float) -> None:
    """Makes the best swaps that share no stripe in `order`, again and again until none gains."""
    pairs = np.stack(np.triu_indices(len(order) // STRIPE, 1), axis=1)
    pairs_on_gpu = indices_beside(weight, pairs)
    while True:
        scores = kiln.ops.score_swaps(weight, pairs_on_gpu, order=indices_beside(weight, order))
        gains, swaps = (it.cpu().numpy() for it in scores.max(dim=1))
        gaining = np.flatnonzero(gains > least_gain)
        if gaining.size == 0:
            return

        changed: set[int] = set()
        for index in gaining[np.argsort(-gains[gaining], kind="stable")]:
            if changed.isdisjoint(pairs[index]):
                changed.update(pairs[index])
                columns = pairs[index] * STRIPE + divmod(swaps[index], STRIPE)
                order[columns] = order[columns[::-1]]


def Channel_Swap(
    matrix: Array, escape_attempts: int = 0, verbosity: int = 0, permutation: Sequence[int] | None = None
) -> tuple[Array, float, list[int]]:
    """Reorders `matrix` in place. Returns it, the seconds taken, and `permutation` reordered likewise."""
    start = time.perf_counter()
    weight = weight_on_gpu(matrix)
    most_kept = kept_magnitude(weight)
    if not np.isfinite(most_kept):
        raise ValueError(f"the magnitudes kept of the matrix sum to {most_kept}, but must be finite")

    order = np.arange(matrix.shape[1])
    best = order.tolist()
    stripes = len(order) // STRIPE
    for attempt in range(escape_attempts + 1 if stripes > 1 else 0):
        if attempt > 0:
            columns = np.random.choice(stripes, 2, replace=False) * STRIPE + np.random.randint(STRIPE, size=2)
            order[columns] = order[columns[::-1]]

        _climb(weight, order, _LEAST_GAIN * most_kept / stripes)
        kept = float(kiln.ops.kept_magnitude(weight, order=indices_beside(weight, order)))
        if kept > most_kept:
            most_kept, best = kept, order.tolist()
        if verbosity > 10:
            print(f"[ASP] After {attempt} escapes, the swaps keep {kept:.3f}.")

    matrix[:] = matrix[:, best]
    labels = best if permutation is None else [permutation[column] for column in best]
    return matrix, time.perf_counter() - start, labels

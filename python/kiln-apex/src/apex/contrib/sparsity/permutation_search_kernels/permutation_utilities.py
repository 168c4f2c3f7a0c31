"""Prunes NumPy matrices, and measures what an order of columns is worth."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from _kiln_apex.permutation_search import STRIPE, Array, best_permutations, kept_magnitude

from ._left_out import left_out

__getattr__ = left_out(
    __name__,
    "make_grouped common_groups remove_common_groups group_differences dictify move_groups_to_match "
    "swap_and_correct move_permutation_towards",
    "permutation_distance",
)


def use_gpu(initial_override: bool = True) -> bool:
    if not initial_override:
        raise NotImplementedError(
            "kiln-apex has no search on the CPU. Use the GPU, or give ASP allow_permutation=False."
        )
    return True


def apply_2_to_4(matrix: Array) -> Array:
    """Zeroes the two smallest magnitudes of each stripe in place."""
    if matrix.shape[1] % STRIPE != 0:
        raise ValueError(f"the matrix has {matrix.shape[1]} columns, but must have a multiple of 4")
    ranks = np.abs(matrix).reshape(-1, STRIPE).argsort(axis=1).argsort(axis=1)
    matrix[ranks.reshape(matrix.shape) < 2] = 0
    return matrix


def sum_after_2_to_4(matrix: Array) -> float:
    """Returns the sum of the magnitudes that 2:4 sparsity keeps."""
    return kept_magnitude(matrix)


def unstructured_prune(matrix: Array, sparsity: float) -> Array:
    """Returns a copy in which the share `sparsity` of the elements, the smallest in magnitude, is zero."""
    pruned = np.array(matrix)
    pruned.flat[np.abs(matrix).argsort(axis=None)[: int(matrix.size * sparsity)]] = 0
    return pruned


def magnitude_after_pruning_rows(matrix: Array, rate: float = 0.5) -> float:
    """Returns the magnitude left if each row drops its smallest elements, which no order can beat."""
    return float(np.sort(np.abs(matrix), axis=1)[:, int(matrix.shape[1] * rate) :].sum(dtype=np.float64))


def efficacy(optimal_lost_magnitude: float, base_lost_magnitude: float, cur_lost_magnitude: float) -> float:
    """Returns the share of the possible gain that has been made."""
    possible = base_lost_magnitude - optimal_lost_magnitude
    return (base_lost_magnitude - cur_lost_magnitude) / possible if possible else 1.0


def try_swap(matrix: Array, dst: int, src: int) -> tuple[float, float]:
    """Returns the magnitude that the stripes of two columns would keep after their swap, and the gain."""
    columns = [it - it % STRIPE + offset for it in (src, dst) for offset in range(STRIPE)]
    swapped = [{src: dst, dst: src}.get(column, column) for column in columns]
    kept = kept_magnitude(matrix[:, swapped])
    return kept, kept - kept_magnitude(matrix[:, columns])


def try_permutations_on_matrix(matrix: Array, permutations: Array) -> tuple[float, Array]:
    """Returns the best gain of any order in `permutations` over the first, and that order."""
    gains, rows = best_permutations(matrix, [range(matrix.shape[1] // STRIPE)], permutations)
    return float(gains[0]), permutations[rows[0]]


def find_permutation(A: Array, B: Array) -> list[int]:
    """Returns the order for which `B[:, order]` equals A."""
    places = defaultdict(list)
    for place, column in enumerate(B.T.tolist()):
        places[tuple(column)].append(place)

    try:
        return [places[tuple(column)].pop(0) for column in A.T.tolist()]
    except IndexError:
        raise ValueError("A has a column that B lacks, so no order turns B into A") from None


def _swaps_towards(goal: Sequence[int], start: Sequence[int]) -> Iterator[list[int]]:
    """Yields the order after each swap on a short way from `start` to one with the stripes of `goal`."""
    order = [int(column) for column in start]
    goal_stripe = {column: place // STRIPE for place, column in enumerate(goal)}

    # The order of the stripes is free, so each of the goal's is built where most of it already lies.
    overlaps = Counter((goal_stripe[column], place // STRIPE) for place, column in enumerate(order))
    homes: dict[int, int] = {}
    free = set(goal_stripe.values())
    for (stripe, home), _ in overlaps.most_common():
        if stripe not in homes and home in free:
            homes[stripe] = home
            free.remove(home)
    homes.update(zip(sorted(set(goal_stripe.values()) - set(homes)), sorted(free), strict=True))
    home_of = {column: homes[stripe] for column, stripe in goal_stripe.items()}

    for place in range(len(order)):
        while (home := home_of[order[place]]) != place // STRIPE:
            strays = [it for it in range(home * STRIPE, (home + 1) * STRIPE) if home_of[order[it]] != home]
            # A column that belongs here is best, because one swap then settles two.
            other = next((it for it in strays if home_of[order[it]] == place // STRIPE), strays[0])
            order[place], order[other] = order[other], order[place]
            yield list(order)


def permutation_distance(
    A: Sequence[int],
    B: Sequence[int],
    matrix: Array | None = None,
    magnitude_targets: Sequence[float] | None = None,
    debug: bool = False,
    verbosity: int = 0,
) -> tuple[int, list[tuple[float, list[int]]] | None]:
    """Counts the swaps on a short way from the order B to the stripes of A.

    The second result has, for each target, the kept magnitude and the order on the way that come closest.
    """
    if sorted(A) != sorted(B) or len(A) % STRIPE != 0:
        raise ValueError("A and B must be orders of the same whole stripes of columns")
    way = list(_swaps_towards(A, B))
    if magnitude_targets is None:
        return len(way), None
    if matrix is None:
        raise ValueError("magnitude_targets needs the matrix")

    scored = [(kept_magnitude(matrix[:, order]), order) for order in (list(A), *way)]
    if verbosity > 0:
        print("[ASP] The swaps keep in turn:", *(f"{kept:.3f}" for kept, _ in scored[1:]))
    return len(way), [min(scored, key=lambda it: abs(it[0] - target)) for target in magnitude_targets]

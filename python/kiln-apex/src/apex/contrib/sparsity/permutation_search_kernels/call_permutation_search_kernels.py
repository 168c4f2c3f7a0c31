"""Chooses a search from a dictionary of options."""

from typing import Any

import torch

from _kiln_apex.permutation_search import search_order

from .exhaustive_search import drawn_seed, search_stripe_groups

# A threshold up to Apex's default only tells a gain from none, which kiln's search does by itself.
_ANY_GAIN = 1e-9


def accelerated_search_for_good_permutation(
    matrix_group: torch.Tensor, options: dict[str, Any] | None = None, verbosity: int = 0
) -> list[int]:
    """Returns an order of columns, such that 2:4 sparsity keeps more of `matrix_group[:, order]`."""
    options = options or {}
    strategy = options.get("strategy", "exhaustive")
    if verbosity > 1:
        print(f"[ASP] Searching {tuple(matrix_group.shape)} with the strategy {strategy!r}.")

    if strategy == "exhaustive":
        return search_stripe_groups(
            matrix_group, options.get("stripe_group_size", 8), options.get("escape_attempts", 100)
        )
    if strategy != "progressive channel swap":
        raise ValueError(
            f"the strategy is {strategy!r}, but must be 'exhaustive' or 'progressive channel swap'. "
            "Write a search of your own with kiln.ops.score_permutations or kiln.ops.score_swaps"
        )

    if not 0 <= options.get("improvement_threshold", _ANY_GAIN) <= _ANY_GAIN:
        raise NotImplementedError(
            "kiln's search takes every swap that gains. Leave improvement_threshold out, "
            "or choose the swaps yourself with kiln.ops.score_swaps."
        )
    seconds = options.get("progressive_search_time_limit", 60)
    return search_order(matrix_group, strategy="random_swaps", time_limit=seconds, seed=drawn_seed())

"""Searches for the order of a matrix's columns in which 2:4 sparsity keeps the most magnitude.

The imports within this package are relative, because Apex's scripts import it as a top-level package.
"""

from .call_permutation_search_kernels import accelerated_search_for_good_permutation
from .permutation_utilities import sum_after_2_to_4

__all__ = ["accelerated_search_for_good_permutation", "sum_after_2_to_4"]

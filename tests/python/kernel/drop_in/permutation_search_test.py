"""Apex's searches and its extension agree with a plain count of the magnitudes that 2:4 sparsity keeps."""

import itertools

import numpy as np
import pytest
import torch

import permutation_search_cuda as extension
from apex.contrib.sparsity import permutation_search_kernels as kernels
from apex.contrib.sparsity.permutation_search_kernels import exhaustive_search
from apex.contrib.sparsity.permutation_search_kernels import permutation_utilities as utilities
from apex.contrib.sparsity.permutation_search_kernels.channel_swap import Channel_Swap
from apex.contrib.sparsity.permutation_search_kernels.exhaustive_search import Exhaustive_Search


@pytest.fixture(autouse=True)
def seeded_numpy():
    np.random.seed(0)


def drawn_matrix(rows, cols):
    """Holds small integers, whose sums are exact."""
    return np.random.randint(-99, 100, (rows, cols)).astype(np.float32)


def kept(matrix):
    return np.sort(np.abs(matrix).reshape(-1, 4))[:, 2:].sum()


def swapped(matrix, first, second):
    result = matrix.copy()
    result[:, [first, second]] = matrix[:, [second, first]]
    return result


def unsigned(values):
    return np.array(values, np.uint32).ravel()


HALVINGS = [[0, *it, *sorted({*range(1, 8)} - {*it})] for it in itertools.combinations(range(1, 8), 3)]


def test_the_extension_sums_a_range_of_columns():
    matrix, output = drawn_matrix(5, 28), np.zeros(1, np.float32)
    assert extension.sum_after_2_to_4(matrix.ravel(), 5, 28, 4, 24, 2, 2, output) == 0
    assert output[0] == kept(matrix[:, 4:24])


def test_the_extension_finds_each_groups_best_permutation():
    matrix, groups = drawn_matrix(6, 16), [[0, 2], [3, 1]]
    gains, best = np.zeros(2, np.float32), np.zeros(2, np.uint32)
    extension.build_permute_map(
        matrix.ravel(), 6, 16, unsigned(groups), 2, 2, unsigned(HALVINGS), 8, gains, best
    )
    for group, gain, row in zip(groups, gains, best, strict=True):
        scores = [kept(matrix.reshape(6, 4, 4)[:, group].reshape(6, 8)[:, it]) for it in HALVINGS]
        assert (gain, row) == (max(scores) - scores[0], np.argmax(scores))

    gain, row = np.zeros(1, np.float32), np.zeros(1, np.uint32)
    extension.check_permutations(
        matrix.ravel(), 6, 16, unsigned([3, 1]), 2, 1, unsigned(HALVINGS), 35, gain, row
    )
    assert (gain[0], row[0]) == (gains[1], best[1])


def test_the_extension_scores_swaps():
    matrix, gains = drawn_matrix(6, 12), np.ones(32, np.float32)
    extension.build_swap_map(matrix.ravel(), 6, 12, unsigned([0, 2, 1, 1]), gains)
    expected = [kept(swapped(matrix, i, j)) - kept(matrix) for i in range(4) for j in range(8, 12)]
    assert gains.tolist() == expected + [0] * 16
    assert utilities.try_swap(matrix, 1, 10)[1] == expected[6]


def test_the_extension_refuses_arrays_that_do_not_fit():
    matrix, output = drawn_matrix(2, 8).ravel(), np.zeros(16, np.float32)
    with pytest.raises(ValueError, match="matrix has 16 elements"):
        extension.build_swap_map(matrix, 3, 8, unsigned([0, 1]), output)
    with pytest.raises(ValueError, match="must hold 0 to 1"):
        extension.build_swap_map(matrix, 2, 8, unsigned([0, 2]), output)
    with pytest.raises(ValueError, match="output has 8 elements"):
        extension.build_swap_map(matrix, 2, 8, unsigned([0, 1]), output[:8])
    with pytest.raises(ValueError, match="whole stripes"):
        extension.sum_after_2_to_4(matrix, 2, 8, 0, 6, 1, 1, output)


@pytest.mark.parametrize(("cols", "count"), [(4, 1), (8, 35), (12, 5775)])
def test_a_search_of_the_whole_matrix_finds_the_best_order(cols, count):
    table = exhaustive_search.generate_all_unique_combinations(cols, 4)
    assert len({frozenset(map(frozenset, it.reshape(-1, 4))) for it in table}) == len(table) == count

    matrix = drawn_matrix(4, cols)
    best = max(kept(matrix[:, it]) for it in table)
    assert kept(Exhaustive_Search(matrix)[0]) == best
    gain, order = utilities.try_permutations_on_matrix(matrix, table)
    assert kept(matrix) + gain == kept(matrix[:, order]) == best


@pytest.mark.parametrize("escapes", [0, 3])
@pytest.mark.parametrize("search", [Channel_Swap, lambda it, **more: Exhaustive_Search(it, 8, **more)])
def test_a_search_ends_where_no_swap_gains(search, escapes):
    matrix = drawn_matrix(8, 16)
    result, _, labels = search(matrix.copy(), escape_attempts=escapes, permutation=range(100, 116))
    order = [label - 100 for label in labels]
    assert sorted(order) == list(range(16)) and (result == matrix[:, order]).all()
    assert utilities.find_permutation(result, matrix) == order
    assert kept(matrix) < kept(result) == kernels.sum_after_2_to_4(result)
    assert all(kept(swapped(result, *it)) <= kept(result) for it in itertools.combinations(range(16), 2))


def test_a_wide_search_of_triples_goes_by_halves(monkeypatch):
    monkeypatch.setattr(exhaustive_search, "_MOST_COLUMNS_FOR_TRIPLES", 8)
    matrix = np.array([[9.0] * 8 + [1.0] * 8])
    result, _, order = Exhaustive_Search(matrix, 12)
    assert sorted(order) == list(range(16)) and kept(result) == 72


@pytest.mark.parametrize("options", [None, {"strategy": "progressive channel swap"}])
def test_each_strategy_spreads_large_columns_over_the_stripes(options):
    matrix = torch.tensor([[9.0] * 4 + [1.0] * 4] * 2, dtype=torch.bfloat16)
    order = kernels.accelerated_search_for_good_permutation(matrix, options)
    assert sorted(order) == list(range(8)) and kept(matrix[:, order].float().numpy()) == 72


def test_pruning_goes_by_magnitude():
    matrix = np.array([[-8.0, 1, 7, -2, 3, -4, 0.5, 1.5]])
    assert utilities.unstructured_prune(matrix, 0.75).tolist() == [[-8, 0, 7, 0, 0, 0, 0, 0]]
    assert utilities.magnitude_after_pruning_rows(matrix, 0.25) == 25.5
    assert utilities.apply_2_to_4(matrix) is matrix and matrix.tolist() == [[-8, 0, 7, 0, 3, -4, 0, 0]]
    assert (utilities.efficacy(2, 10, 4), utilities.efficacy(2, 2, 2)) == (0.75, 1)


def test_the_distance_counts_swaps_between_stripes():
    identity, matrix = list(range(12)), drawn_matrix(8, 12)
    assert utilities.permutation_distance([7, 6, 5, 4, 0, 1, 2, 3, 8, 9, 10, 11], identity) == (0, None)

    goal, halfway = [0, 1, 2, 4, 3, 5, 6, 8, 7, 9, 10, 11], [0, 1, 2, 4, 3, 5, 6, 7, 8, 9, 10, 11]
    targets = [kept(matrix[:, it]) for it in (halfway, goal)]
    swaps, found = utilities.permutation_distance(goal, identity, matrix, targets)
    assert swaps == 2 and found == list(zip(targets, [halfway, goal], strict=True))


def test_what_is_left_out_names_its_replacement():
    search, matrix = kernels.accelerated_search_for_good_permutation, torch.ones(2, 24)
    with pytest.raises(ValueError, match="score_permutations"):
        search(matrix, {"strategy": "user defined"})
    with pytest.raises(NotImplementedError, match="score_swaps"):
        search(matrix, {"strategy": "progressive channel swap", "improvement_threshold": 0.1})
    with pytest.raises(ValueError, match="8, 12 or 16"):
        Exhaustive_Search(matrix.numpy())
    with pytest.raises(ValueError, match=r"shape \(2, 6\)"):
        search(matrix[:, :6])
    with pytest.raises(NotImplementedError, match="allow_permutation"):
        utilities.use_gpu(False)
    with pytest.raises(ImportError, match="Use Exhaustive_Search"):
        exhaustive_search.build_stripe_map()

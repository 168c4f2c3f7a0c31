/// @file
/// The search for the order of a weight's columns in which 2:4 sparsity keeps the most magnitude.
///
/// The weight is [rows, cols]. A stripe is four adjacent columns, of which each row keeps the two of the
/// largest magnitude. An optional `order` has one i32 for each column, and makes an operation read column
/// `order[c]` in place of column c. A score is NaN if it involves a NaN or an index that is out of range.
/// With `status`, both count as zero, and the bad index sets `status_bad_index`.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include <kiln/export.hpp>
#include <kiln/ops/common.hpp>
#include <kiln/runtime.hpp>
#include <kiln/stream.hpp>
#include <kiln/tensor.hpp>

namespace kiln::ops {

/// The arguments of kept_magnitude().
struct KeptMagnitudeArgs {
  ConstTensor weight = {};  ///< to score only some stripes, pass a view of their columns
  Tensor kept = {};         ///< receives one f32
  ConstTensor order = {};
  std::int32_t* status = nullptr;
  Workspace workspace = {};
};

/// Computes the sum of the magnitudes that 2:4 sparsity keeps.
KILN_API void kept_magnitude(Runtime& runtime, const KeptMagnitudeArgs& args, StreamRef stream = {});

/// Returns the scratch memory that kept_magnitude() needs on the GPU of `stream`.
KILN_API std::size_t workspace_bytes(Runtime& runtime, const KeptMagnitudeArgs& args, StreamRef stream = {});

/// The arguments of score_permutations().
struct ScorePermutationsArgs {
  ConstTensor weight = {};
  ConstTensor groups = {};  ///< i32 [groups, k], or [k] for one group: the k stripes of each group
  ConstTensor table = {};   ///< i32 [permutations, 4 k]: a group's new column c is its column table[p][c]
  Tensor gains = {};        ///< receives one f32 for each group: the best gain over the table's first row
  Tensor best = {};  ///< receives one i32 for each group: the first row with that gain, or 0 if none gains
  ConstTensor order = {};
  std::int32_t* status = nullptr;
};

/// Finds, for each group of stripes, the permutation in `table` that keeps the most magnitude.
KILN_API void score_permutations(Runtime& runtime, const ScorePermutationsArgs& args, StreamRef stream = {});

/// Returns the table of every way to distribute the columns of 1 to 4 stripes among those stripes, with the
/// identity first. It has 1, 35, 5775 or 2,627,625 rows.
KILN_API std::vector<std::int32_t> stripe_partitions(int stripes);

/// The arguments of score_swaps().
struct ScoreSwapsArgs {
  ConstTensor weight = {};
  ConstTensor pairs = {};  ///< i32 [pairs, 2]: two stripes each

  /// Receives f32 [pairs, 16]. Element `4 * i + j` is the gain of swapping column i of the first stripe with
  /// column j of the second.
  Tensor gains = {};

  ConstTensor order = {};
  std::int32_t* status = nullptr;
};

/// Computes, for each pair of stripes, the gain in kept magnitude of each of its 16 swaps of two columns.
KILN_API void score_swaps(Runtime& runtime, const ScoreSwapsArgs& args, StreamRef stream = {});

/// How search_permutation() looks for a better order.
enum class SearchStrategy : std::uint8_t {
  all_groups,    ///< permutes each group of stripes in every way, until none gains
  random_swaps,  ///< makes the best swap in random pairs of stripes, until many rounds gain nothing
};

/// The state of search_permutation() after a round.
struct SearchProgress {
  std::int64_t round;
  int escapes_left;
  double kept;       ///< the magnitude kept in the current order, which an escape makes worse
  double most_kept;  ///< the most magnitude kept in any order so far
};

/// The arguments of search_permutation().
struct SearchPermutationArgs {
  ConstTensor weight = {};
  SearchStrategy strategy = SearchStrategy::all_groups;
  int group_stripes = 2;  ///< for `all_groups`: 2, 3 or 4
  int escapes = 100;      ///< how often the search goes on with a random swap when nothing gains
  std::uint64_t seed = 0;
  std::optional<std::chrono::duration<double>> time_limit = {};  ///< looked at after each round

  /// kiln calls this after each round. Returning false ends the search.
  std::function<bool(const SearchProgress&)> on_progress = {};
};

/// The result of search_permutation().
struct FoundPermutation {
  std::vector<std::int32_t> order;  ///< the best order that was seen
  double kept_before;
  double kept_after;
};

/// Searches for the order of columns that keeps the most magnitude. The weight is not changed. Unlike the
/// other operations, it waits for the stream, and so cannot be captured in a graph.
KILN_API FoundPermutation search_permutation(Runtime& runtime, const SearchPermutationArgs& args,
                                             StreamRef stream = {});

}  // namespace kiln::ops

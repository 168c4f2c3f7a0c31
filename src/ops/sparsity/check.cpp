#include "ops/sparsity/check.hpp"

#include <limits>

#include "core/tensor.hpp"

namespace kiln::ops {
namespace {

constexpr std::int64_t most_indices = std::numeric_limits<int>::max();

Rows check_striped(const Check& check, const Argument& weight) {
  check.rank(weight, 2, "[rows, cols]");
  const Rows rows = check.rows(weight, 1);
  if (rows.cols % stripe_columns != 0 || rows.cols > most_indices) {
    check.refuse("weight has {} columns, but must have a multiple of 4 below 2^31", rows.cols);
  }
  return rows;
}

/// What all three have.
template <class Args>
CheckedSparsity check_scoring(const Check& check, SparsityTask task, const Args& args) {
  const Argument model("weight", args.weight);
  const Rows weight = check_striped(check, model);
  CheckedSparsity it{{{weight.dtype}, task}, {}, Footprint(check)};
  it.params.weight = it.footprint.read(weight);
  it.params.order =
      it.footprint.read<int>(check.shaped({"order", args.order}, {weight.cols}, model, DType::i32));
  it.params.status = it.footprint.written<int>(check.status_word(args.status));
  it.params.rows = weight.rows;
  it.params.cols = weight.cols;
  it.params.stride = weight.stride;
  return it;
}

/// Each row is a list of stripes.
Rows check_stripe_lists(const Check& check, const Argument& lists, CheckedSparsity& it) {
  it.params.groups = it.footprint.read<int>(check.dense(lists, DType::i32));
  const Rows rows = check.rows(lists, 1, DType::i32);
  if (rows.cols < 1 || rows.cols > most_indices / stripe_columns || rows.rows > most_indices) {
    check.refuse("{} has the shape {}, but must have under 2^31 lists of at least one stripe", lists.name,
                 to_string(lists.layout.shape()));
  }
  it.params.count = rows.rows;
  it.params.group_stripes = static_cast<int>(rows.cols);
  return rows;
}

}  // namespace

CheckedSparsity check_sparsity(const KeptMagnitudeArgs& args) {
  const Check check("kept_magnitude");
  CheckedSparsity it = check_scoring(check, SparsityTask::kept_magnitude, args);
  check.required({"kept", args.kept});
  it.params.scores = it.footprint.written<float>(check.scalar({"kept", args.kept}));
  it.footprint.written(check.workspace(args.workspace));
  return it;
}

CheckedSparsity check_sparsity(const ScorePermutationsArgs& args) {
  const Check check("score_permutations");
  CheckedSparsity it = check_scoring(check, SparsityTask::score_permutations, args);
  const Rows groups = check_stripe_lists(check, {"groups", args.groups}, it);

  const Argument table("table", args.table);
  check.rank(table, 2, "[permutations, 4 k]");
  const std::int64_t permutations = args.table.shape()[0];
  if (permutations < 1 || permutations > most_indices) {
    check.refuse("table has {} permutations, but must have from 1 to 2^31 - 1", permutations);
  }
  it.params.permutations = static_cast<int>(permutations);
  it.params.table = it.footprint.read<int>(
      check.shaped(table, {permutations, groups.cols * stripe_columns}, {"groups", args.groups}, DType::i32));

  check.required({"gains", args.gains});
  check.required({"best", args.best});
  it.params.scores = it.footprint.written<float>(check.per_row({"gains", args.gains}, groups));
  it.params.best = it.footprint.written<int>(check.per_row({"best", args.best}, groups, DType::i32));
  return it;
}

CheckedSparsity check_sparsity(const ScoreSwapsArgs& args) {
  const Check check("score_swaps");
  CheckedSparsity it = check_scoring(check, SparsityTask::score_swaps, args);
  const Argument model("pairs", args.pairs);
  check.rank(model, 2, "[pairs, 2]");
  const Rows pairs = check_stripe_lists(check, model, it);
  if (pairs.cols != 2) {
    check.refuse("pairs has the shape {}, but must be [pairs, 2]", to_string(args.pairs.shape()));
  }

  check.required({"gains", args.gains});
  it.params.scores = it.footprint.written<float>(
      check.shaped({"gains", args.gains}, {pairs.rows, int{swaps_per_pair}}, model, DType::f32));
  return it;
}

void check_search(const SearchPermutationArgs& args) {
  // The host keeps about 30 bytes for each.
  constexpr double most_groups = 1 << 27;

  const Check check(sparsity_operation);
  const std::int64_t stripes = check_striped(check, {"weight", args.weight}).cols / stripe_columns;
  check.enumerator("strategy", args.strategy, SearchStrategy::random_swaps);
  if (args.group_stripes < 2 || args.group_stripes > most_group_stripes) {
    check.refuse("group_stripes is {}, but must be 2, 3 or 4", args.group_stripes);
  }
  check.at_least("escapes", args.escapes, 0);
  if (args.time_limit && !std::isgreaterequal(args.time_limit->count(), 0.0)) {
    check.refuse("time_limit is {} s, but must be at least 0", args.time_limit->count());
  }

  double groups = 1;
  for (int i = 0; i < args.group_stripes; ++i) {
    groups *= static_cast<double>(stripes - i) / (i + 1);
  }
  if (args.strategy == SearchStrategy::all_groups && groups > most_groups) {
    check.refuse(
        "the {} stripes of weight make {:.3g} groups of {}, but it takes at most {:.3g}. Choose smaller "
        "groups, or random_swaps",
        stripes, groups, args.group_stripes, most_groups);
  }
}

}  // namespace kiln::ops

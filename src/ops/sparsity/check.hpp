#pragma once

#include <kiln/ops/sparsity.hpp>

#include "ops/common/footprint.hpp"
#include "ops/sparsity/choose.hpp"
#include "sparsity/params.hpp"

namespace kiln::ops {

struct CheckedSparsity {
  SparsityVariant variant;
  SparsityParams params;
  Footprint footprint;
};

CheckedSparsity check_sparsity(const KeptMagnitudeArgs& args);
CheckedSparsity check_sparsity(const ScorePermutationsArgs& args);
CheckedSparsity check_sparsity(const ScoreSwapsArgs& args);

void check_search(const SearchPermutationArgs& args);

/// The most that `stripe_partitions` takes: five would have 2.5 billion.
inline constexpr int most_group_stripes = 4;

}  // namespace kiln::ops

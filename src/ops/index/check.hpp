#pragma once

#include <kiln/ops/index.hpp>

#include "index/params.hpp"
#include "ops/common/footprint.hpp"
#include "ops/index/choose.hpp"

namespace kiln::ops {

struct CheckedIndex {
  IndexVariant variant;
  std::int64_t rows;
  std::int64_t folded_rows;  ///< for `variant.folded()`, each of which stands for a pack's worth of `rows`
  IndexParams params;        ///< without the tiling and the sums
  Workspace workspace;
  Footprint footprint;
};

CheckedIndex check_index_multiply(const IndexMultiplyArgs& args);
CheckedIndex check_index_multiply(const IndexMultiplyBackwardArgs& args);
CheckedIndex check_index_multiply(const IndexMultiplyDoubleBackwardArgs& args);

}  // namespace kiln::ops

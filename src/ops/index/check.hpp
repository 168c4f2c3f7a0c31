#pragma once

#include <kiln/ops/index.hpp>

#include "index/params.hpp"
#include "ops/common/footprint.hpp"
#include "ops/index/choose.hpp"

namespace kiln::ops {

struct CheckedIndex {
  IndexVariant variant;
  std::int64_t rows;
  std::int64_t cols;
  std::int64_t run_rows;  ///< the first of them, which `variant.as_run()` can take
  IndexParams params;     ///< without the walk and the sums
  Workspace workspace;
  Footprint footprint;
};

CheckedIndex check_index_multiply(const IndexMultiplyArgs& args);
CheckedIndex check_index_multiply(const IndexMultiplyBackwardArgs& args);
CheckedIndex check_index_multiply(const IndexMultiplyDoubleBackwardArgs& args);

}  // namespace kiln::ops

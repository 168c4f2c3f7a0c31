#pragma once

#include <algorithm>

#include "common/column_sum_params.hpp"
#include "core/format.hpp"
#include "ops/common/row_plan.hpp"
#include "ops/common/shipped_kernels.hpp"

namespace kiln::ops {

/// The kernel that adds up the teams' partial sums.
struct ColumnSumVariant {
  DType output;

  [[nodiscard]] Recipe recipe() const {
    return {"common/column_sum.cu", formatted("kiln::column_sum<{}>", device_type(output))};
  }

  static LaunchConfig launch_config(const ColumnSumParams& params) {
    constexpr long long rows_per_warp = 4;  // at least, so that a few rows do not take a whole block
    return {
        .grid = {divide_up(params.cols, column_sum_lanes), params.second_output != nullptr ? 2 : 1},
        .block = {column_sum_lanes, std::clamp<long long>(params.rows / rows_per_warp, 1, column_sum_lanes)}};
  }
};

}  // namespace kiln::ops

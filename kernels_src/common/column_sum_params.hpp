// What the host passes to column_sum. Both sides compile this file.
#pragma once

namespace kiln {

inline constexpr int column_sum_lanes = 32;  ///< a block is this many columns by this many rows

struct ColumnSumParams {
  const float* partials;  ///< [outputs, rows, cols], dense
  void* first_output;     ///< either may be null
  void* second_output;
  long long rows;
  long long cols;
};

}  // namespace kiln

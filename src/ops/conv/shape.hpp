// All that the plan of a convolution's product depends on.
#pragma once

#include <compare>

#include <kiln/ops/define.hpp>

namespace kiln::ops {

/// Says which kernels a call runs on.
struct ConvTarget {
  DType dtype;
  Gpu gpu;
  bool uses_wgmma;
};

/// Describes a product. The pixels are those of the convolution's output.
struct ConvShape {
  int samples;
  int rows;
  int cols;
  int input_channels;
  int output_channels;
  int row_stride;
  int col_stride;
  int parts = 0;
  int taps = 0;         ///< of all parts
  int tap_columns = 0;  ///< likewise
  int taps_down = 0;    ///< of the tallest part

  auto operator<=>(const ConvShape&) const = default;
};

}  // namespace kiln::ops

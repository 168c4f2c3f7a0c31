// Chooses the kernels, boxes and stages of a convolution's products, by an estimate of each choice's time.
#pragma once

#include <cstdint>
#include <vector>

#include "conv/params.hpp"
#include "ops/common/shipped.hpp"

namespace kiln::ops {

/// Says which kernels a call runs on.
struct ConvTarget {
  DType dtype;
  Gpu gpu;
  bool uses_wgmma;
};

/// Holds all that the plan of a product depends on. The pixels are those of the convolution's output.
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

/// Says whether a product is the forward one, or the gradient of its input.
enum class WeightOrder : bool { plain, transposed };

struct ConvPlan : Plan {
  Boxes boxes;
  unsigned channel_tiles;
  ConvStages stages;
};

struct WeightGradientPlan : Plan {
  WeightGradientParams params;  ///< without the images, the window and the parts
};

ConvPlan plan_conv(const ConvTarget& target, const ConvShape& shape, WeightOrder order);
WeightGradientPlan plan_weight_gradient(const ConvTarget& target, const ConvShape& shape);

/// These return every kernel that the two plans may choose.
std::vector<KernelName> conv_kernels(const ConvTarget& target, WeightOrder order);
std::vector<KernelName> weight_gradient_kernels(const ConvTarget& target);

}  // namespace kiln::ops

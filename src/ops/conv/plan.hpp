// Chooses the kernels, boxes and stages of a convolution's products, by an estimate of each choice's time.
#pragma once

#include <cstdint>
#include <vector>

#include "conv/params.hpp"
#include "ops/common/shipped.hpp"
#include "ops/conv/shape.hpp"

namespace kiln::ops {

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

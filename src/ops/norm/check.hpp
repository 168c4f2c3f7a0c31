// RMS norm is checked as a layer norm that leaves out the bias and the mean.
#pragma once

#include <initializer_list>
#include <string_view>

#include <kiln/ops/norm.hpp>

#include "ops/norm/choose_backward.hpp"

namespace kiln::ops {

constexpr std::string_view name_of(Norm kind) {
  return kind == Norm::layer ? "layer_norm" : "rms_norm";
}

constexpr std::string_view backward_name_of(Norm kind) {
  return kind == Norm::layer ? "layer_norm_backward" : "rms_norm_backward";
}

/// Checks the scalars, and returns how many trailing axes are normalised.
int checked_axes(const Check& check, float eps, int axes, std::initializer_list<int> parameter_ranks);

/// A call that passed every check.
struct CheckedNorm {
  NormOptions options;
  std::int64_t cols;
  Alignment alignment;
  NormForwardParams params;
};

CheckedNorm check_layer_norm(const LayerNormArgs& args);
CheckedNorm check_rms_norm(const RmsNormArgs& args);

struct CheckedNormBackward {
  NormBackwardOptions options;
  RowProblem rows;
  NormBackwardParams params;  ///< without what depends on the kernel
};

CheckedNormBackward check_norm_backward(Norm kind, const LayerNormBackwardArgs& args);

}  // namespace kiln::ops

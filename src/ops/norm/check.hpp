#pragma once

#include <string_view>

#include <kiln/ops/norm.hpp>

#include "ops/norm/choose.hpp"

namespace kiln::ops {

/// A call that passed every check.
struct CheckedNorm {
  NormOptions options;
  std::int64_t cols;
  Alignment alignment;
  NormForwardParams params;
};

std::string_view name_of(Norm kind);

CheckedNorm check_layer_norm(const LayerNormArgs& args);
CheckedNorm check_rms_norm(const RmsNormArgs& args);

}  // namespace kiln::ops

#pragma once

#include <string_view>

#include "ops/rope/choose.hpp"

namespace kiln::ops {

/// Of a head, and heads of a token, which the kernel counts in 32 bits.
inline constexpr std::int64_t most_rope_features = 1 << 30;

constexpr std::string_view rope_name(Pass pass) {
  return pass == Pass::forward ? "rope" : "rope_backward";
}

/// A call that passed every check.
struct CheckedRope {
  RopeOptions options;
  Alignment alignment;
  RopeParams params;
};

CheckedRope check_rope(Pass pass, const RopeArgs& args);

}  // namespace kiln::ops

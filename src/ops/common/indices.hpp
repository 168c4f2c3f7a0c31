// Declares a tensor of i32 or i64 among an operation's arguments, and hands it to a kernel.
#pragma once

#include <string_view>

#include <kiln/ops/define.hpp>

#include "common/index_params.hpp"

namespace kiln::ops {

constexpr TensorRules index_rules(std::string_view shape, bool is_optional = false) {
  return {.shape = shape,
          .types = DTypes(DType::i32) | DType::i64,
          .optional = is_optional,
          .strides = Strides::dense};
}

inline Indices indices_of(const Rows& tensor) {
  return {tensor.as(), tensor.dtype == DType::i64};
}

}  // namespace kiln::ops

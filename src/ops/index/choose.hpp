#pragma once

#include <array>
#include <cstdint>

#include "core/format.hpp"
#include "ops/common/shipped_kernels.hpp"

namespace kiln::ops {

/// The first three are operations, and each has a kernel of its name.
enum class IndexTask : std::uint8_t { forward, backward, double_backward, round_sums };

constexpr std::string_view index_name(IndexTask task) {
  constexpr std::array<std::string_view, 4> names = {"index_multiply", "index_multiply_backward",
                                                     "index_multiply_double_backward", "round_index_sums"};
  return names.at(static_cast<std::size_t>(task));
}

struct IndexOptions {
  IndexTask task;
  DType dtype;
};

struct IndexVariant {
  IndexOptions options;
  std::uint8_t pack_size;

  [[nodiscard]] Recipe recipe() const {
    return {"index/multiply.cu",
            formatted("kiln::{}<{}, {}>", index_name(options.task), device_type(options.dtype), pack_size)};
  }

  [[nodiscard]] IndexVariant rounding() const { return {{IndexTask::round_sums, options.dtype}, pack_size}; }
};

}  // namespace kiln::ops

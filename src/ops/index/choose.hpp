#pragma once

#include <array>
#include <cstdint>

#include "core/format.hpp"
#include "ops/common/row_plan.hpp"
#include "ops/common/shipped_kernels.hpp"

namespace kiln::ops {

/// The first three are operations, and each has a kernel of its name.
enum class IndexTask : std::uint8_t { forward, backward, double_backward, round_sums, straddling };

constexpr std::string_view index_name(IndexTask task) {
  constexpr std::array<std::string_view, 5> names = {"index_multiply", "index_multiply_backward",
                                                     "index_multiply_double_backward", "round_index_sums",
                                                     "index_multiply_straddling"};
  return names.at(static_cast<std::size_t>(task));
}

struct IndexOptions {
  IndexTask task;
  DType dtype;

  /// The backward passes add packs of f32 to da, and are faster if a warp's are adjacent.
  [[nodiscard]] constexpr std::uint8_t widest_pack() const {
    return static_cast<std::uint8_t>(pack_size_for({task == IndexTask::forward ? dtype : DType::f32}));
  }
};

struct IndexVariant {
  IndexOptions options;
  std::uint8_t pack_size;

  [[nodiscard]] Recipe recipe() const {
    return {"index/multiply.cu",
            formatted("kiln::{}<{}, {}>", index_name(options.task), device_type(options.dtype), pack_size)};
  }

  [[nodiscard]] IndexVariant rounding() const { return {{IndexTask::round_sums, options.dtype}, pack_size}; }
  [[nodiscard]] IndexVariant straddling() const {
    return {{IndexTask::straddling, options.dtype}, options.widest_pack()};
  }
};

}  // namespace kiln::ops

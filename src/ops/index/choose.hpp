#pragma once

#include <array>
#include <cstdint>

#include "core/format.hpp"
#include "ops/common/row_plan.hpp"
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

  /// The backward passes add packs of f32 to da, and are faster if a warp's are adjacent.
  [[nodiscard]] constexpr std::uint8_t widest_pack() const {
    return static_cast<std::uint8_t>(pack_size_for({task == IndexTask::forward ? dtype : DType::f32}));
  }
};

struct IndexVariant {
  IndexOptions options;
  std::uint8_t pack_size;
  std::uint8_t is_run = 0;

  [[nodiscard]] Recipe recipe() const {
    const std::string_view count = is_run != 0 ? ", unsigned" : ", kiln::u64";
    return {"index/multiply.cu",
            formatted("kiln::{}<{}, {}{}>", index_name(options.task), device_type(options.dtype), pack_size,
                      options.task == IndexTask::round_sums ? "" : count)};
  }

  [[nodiscard]] IndexVariant rounding() const { return {{IndexTask::round_sums, options.dtype}, pack_size}; }

  /// For dense rows that are no whole number of packs. The backward passes take single elements, so that a
  /// warp's atomics are adjacent.
  [[nodiscard]] IndexVariant as_run() const {
    return {options, options.task == IndexTask::forward ? options.widest_pack() : std::uint8_t{1}, 1};
  }
};

}  // namespace kiln::ops

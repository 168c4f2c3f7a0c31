#pragma once

#include <array>
#include <cstdint>

#include "core/format.hpp"
#include "ops/common/shipped_kernels.hpp"

namespace kiln::ops {

/// Each has a kernel of its name.
enum class SparsityTask : std::uint8_t {
  kept_magnitude,
  score_permutations,
  score_swaps,
  total_kept_magnitude
};

/// Of `kept_magnitude`, whose parts one block adds up.
inline constexpr int most_kept_blocks = 1024;

/// All are recorded as this one, which the search is made of.
inline constexpr std::string_view sparsity_operation = "search_permutation";

struct SparsityOptions {
  DType dtype;
};

struct SparsityVariant {
  SparsityOptions options;
  SparsityTask task;

  [[nodiscard]] std::string_view name() const {
    constexpr std::array<std::string_view, 4> names = {"kept_magnitude", "score_permutations", "score_swaps",
                                                       "total_kept_magnitude"};
    return names.at(static_cast<std::size_t>(task));
  }

  [[nodiscard]] Recipe recipe() const {
    return {"sparsity/score.cu",
            formatted("kiln::{}<{}>", name(),
                      task == SparsityTask::total_kept_magnitude ? std::to_string(most_kept_blocks)
                                                                 : device_type(options.dtype))};
  }
};

}  // namespace kiln::ops

#pragma once

#include <cstdint>
#include <string>

#include <kiln/kernel.hpp>

#include "cuda/versions.hpp"

namespace kiln::ops {

/// The widest access that one thread can make on every supported GPU.
inline constexpr int max_access_bytes = 16;

/// Whether every row of every tensor starts on a whole pack. It can differ from call to call.
enum class Alignment : std::uint8_t { packs, elements };

/// Where a row is between a kernel's passes over it.
enum class Residence : std::uint8_t { registers, memory };

/// How a kernel deals rows to threads: the host's side of `RowLayout` in kernels_src/common/row.cuh.
struct RowPlan {
  std::int64_t cols;
  std::int16_t pack_size;  ///< elements that a thread moves at once
  std::int16_t threads;    ///< of the team that shares a row
  std::int16_t rows_per_block;
  Alignment alignment;
  Residence residence;

  /// The template argument.
  [[nodiscard]] std::string layout() const;

  [[nodiscard]] LaunchConfig launch_config(std::int64_t rows) const {
    return {.grid = (rows + rows_per_block - 1) / rows_per_block, .block = threads * rows_per_block};
  }
};

struct RowProblem {
  std::int64_t cols;
  int pack_size;
  Alignment alignment;
};

/// Does not depend on the number of rows, so no batch size needs a compile.
RowPlan plan_rows(const RowProblem& problem, cuda::Capability gpu);

}  // namespace kiln::ops

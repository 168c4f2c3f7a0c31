#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include <kiln/kernel.hpp>

#include "cuda/versions.hpp"
#include "ops/common/check.hpp"

namespace kiln::ops {

inline constexpr int warp_size = 32;

constexpr std::int64_t divide_up(std::int64_t value, std::int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

/// Elements per pack: a 16-byte access of the widest of the tensors that stream through memory, so that all
/// coalesce.
int pack_size_for(std::initializer_list<DType> types);

/// Whether every row of every tensor starts on a whole pack. It can differ from call to call.
enum class Alignment : std::uint8_t { packs, elements };

inline constexpr std::array all_alignments = {Alignment::packs, Alignment::elements};

Alignment alignment_of(std::initializer_list<const Rows*> tensors, int pack_size);

/// What becomes of a row that is more than one block holds.
enum class Split : std::uint8_t {
  never,
  cluster,      ///< its blocks reduce together
  independent,  ///< its blocks have nothing to tell each other
};

/// How a kernel deals rows to threads: the host's side of `RowLayout` in kernels_src/common/row.cuh.
struct RowPlan {
  std::int16_t pack_size;  ///< elements that a thread moves at once
  std::int16_t threads;    ///< of one block, that share a row
  std::int16_t slots;      ///< packs that each holds in registers; 0 if it loops over the row instead
  Alignment alignment;
  Split split = Split::never;

  /// Teams that fit in a warp share a block.
  [[nodiscard]] int rows_per_block() const;

  /// The template argument.
  [[nodiscard]] std::string layout() const;

  [[nodiscard]] LaunchConfig launch_config(std::int64_t teams, std::int64_t cols) const;
};

struct RowProblem {
  std::int64_t cols;
  int pack_size;
  Alignment alignment;  ///< of the rows' starts. A width that is no whole number of packs is unaligned anyway

  [[nodiscard]] std::int64_t packs() const { return cols / pack_size; }

  /// A plan with this problem's pack size and alignment.
  [[nodiscard]] RowPlan plan(std::int64_t threads, std::int64_t slots, Split split = Split::never) const;
};

// No plan depends on the number of rows, so no batch size needs a compile.

/// The smallest team that the kernels support with at least this many threads.
std::int64_t team_of_at_least(std::int64_t threads);

/// For a kernel that is compiled for its width, and holds `inputs` rows.
RowPlan plan_fixed_width(const RowProblem& problem, int inputs);

/// For a kernel that holds its row, whose width is a run-time value. All widths come to ten plans an
/// alignment.
RowPlan plan_any_width(const RowProblem& problem, cuda::Capability gpu);

/// The same for a kernel without a reduction.
RowPlan plan_element_wise(const RowProblem& problem);

/// The same for a kernel that makes one pass, and so need not hold its row.
RowPlan plan_one_pass(const RowProblem& problem);

/// Problems that between them get every plan that a run-time width of up to `max_cols` can.
std::vector<RowProblem> problems_up_to(std::int64_t max_cols, int pack_size);

}  // namespace kiln::ops

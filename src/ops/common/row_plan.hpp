// Deals rows to threads: the host's side of the row kernels' helpers in kernels_src/common/.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include <kiln/ops/define.hpp>

#include "common/row_params.hpp"

namespace kiln::ops {

constexpr std::int64_t divide_up(std::int64_t value, std::int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

/// The widest load or store has this many bytes.
inline constexpr std::size_t access_bytes = 16;

/// Says whether `address` is a multiple of `bytes`, which is a power of two.
inline bool is_aligned(const void* address, std::size_t bytes) {
  return (reinterpret_cast<std::uintptr_t>(address) & (bytes - 1)) == 0;
}

/// Returns the elements in a pack. A pack is the widest access of the widest of the `types` that stream
/// through memory, so that all of them coalesce.
constexpr int pack_size_for(std::initializer_list<DType> types) {
  std::size_t widest = 1;
  for (const DType type : types) {
    widest = std::max(widest, size_of(type));
  }
  return static_cast<int>(access_bytes >> std::countr_zero(widest));
}

/// Says whether every row of the `tensors` starts on a whole pack.
inline Alignment alignment_of(std::initializer_list<const Rows*> tensors, int pack_size) {
  bool in_packs = true;
  for (const Rows* const rows : tensors) {
    const std::size_t pack_bytes = size_of(rows->dtype) * static_cast<std::size_t>(pack_size);
    in_packs = in_packs && rows->aligned_to(std::min(pack_bytes, access_bytes));
  }
  return in_packs ? Alignment::packs : Alignment::elements;
}

/// Returns the rows and columns of the first of the `tensors`, with the alignment of all.
inline Batch batch_of(std::initializer_list<const Rows*> tensors, int pack_size) {
  const Rows& first = **tensors.begin();
  return {first.rows, alignment_of(tensors, pack_size), first.cols};
}

/// How a kernel deals rows to threads: the host's side of `RowLayout` in
/// kernels_src/common/thread_columns.cuh.
struct RowPlan {
  std::int16_t threads;    ///< of one block, that share a row
  std::uint8_t slots;      ///< packs for each; 0 if it loops over as many as there are
  std::uint8_t pack_size;  ///< elements that a thread moves at once
  Alignment alignment;
  Keep keep;
  Split split = Split::never;
  std::uint8_t cluster = 1;  ///< its blocks, which the kernel learns only when it runs

  /// Returns the teams of a block. Only those that fit in a warp share one.
  [[nodiscard]] int rows_per_block() const;
  [[nodiscard]] int block_threads() const { return threads * rows_per_block(); }

  /// Returns the shared memory that a thread takes for one row of a `RowQueue`, in kernels_src/common/.
  [[nodiscard]] std::int64_t queued_bytes(DType dtype) const;

  /// Returns the launch for so many `teams`. `column_bytes` is the size of one element of each row that the
  /// kernel keeps.
  [[nodiscard]] LaunchConfig launch_config(std::int64_t teams, std::int64_t cols,
                                           std::size_t column_bytes = 0) const;
};

std::string template_argument(const RowPlan& plan);

/// Returns a smaller pack than the `widest` for short rows that then consist of whole ones.
int pack_size_for_width(std::int64_t cols, int widest);

/// A batch of rows of one width. A width that is no whole number of packs is unaligned wherever it starts.
struct RowProblem : Batch {
  RowProblem(const Batch& batch, std::int64_t width, int elements_per_pack)
      : Batch{batch.rows, batch.alignment, width, batch.largest_cluster},
        pack_size(elements_per_pack),
        widest_pack_size(elements_per_pack) {}

  /// Returns the problem of a kernel that is compiled for its width, with the packs of `pack_size_for_width`.
  static RowProblem of_width(const Batch& batch, std::int64_t width, int widest) {
    RowProblem problem(batch, width, widest);
    problem.pack_size = pack_size_for_width(width, widest);
    return problem;
  }

  int pack_size;
  int widest_pack_size;
  int least_pack_size = 2;  ///< is what fills a word in every tensor

  [[nodiscard]] bool is_in_packs() const { return alignment == Alignment::packs && cols % pack_size == 0; }
  [[nodiscard]] std::int64_t packs() const { return cols / pack_size; }

  /// Returns a plan with this problem's pack size and alignment, which keeps its slots in registers.
  [[nodiscard]] RowPlan plan(std::int64_t threads, std::int64_t slots) const;
};

/// Returns the most dynamic shared memory that each of a multiprocessor's `blocks` can have.
std::int64_t shared_bytes_for(int blocks, const Gpu& gpu, Split split = Split::never);

/// Returns the smallest team that the kernels support with at least this many threads.
std::int64_t team_of_at_least(std::int64_t threads);

/// Says what a kernel writes for each row, apart from a few numbers.
enum class Stores : bool { row, nothing };

/// Plans a team within a warp, whose threads have up to `thread_columns` each if that is enough.
RowPlan plan_short_rows(RowProblem problem, std::int64_t thread_columns, Stores stores = Stores::row);

inline constexpr std::int64_t least_staged_rows = 8192;

/// Plans one thread for each row, if the rows are many, short and hard to deal to a team. The kernel must use
/// `for_own_row` in kernels_src/common/staged_rows.cuh.
std::optional<RowPlan> plan_staged_rows(RowProblem problem);

/// Does the same for a kernel with too little arithmetic to gain from staging rows of whole packs.
std::optional<RowPlan> plan_staged_odd_rows(const RowProblem& problem);

/// Plans a kernel that is compiled for its width, and keeps `inputs` rows.
RowPlan plan_fixed_width(const RowProblem& problem, int inputs, const Gpu& gpu);

/// Plans a kernel that keeps `column_bytes` of each column, and whose width is a run-time value. All widths
/// come to a dozen kernels an alignment.
RowPlan plan_any_width(const RowProblem& problem, std::size_t column_bytes, const Gpu& gpu);

/// Plans a kernel without a reduction.
RowPlan plan_element_wise(const RowProblem& problem);

/// Plans a kernel that makes one pass, and so need not keep its row.
RowPlan plan_one_pass(const RowProblem& problem, const Gpu& gpu);

/// Returns widths that between them get every kernel of `plan_any_width` up to `max_cols`.
std::vector<std::int64_t> widths_up_to(std::int64_t max_cols, int pack_size);

}  // namespace kiln::ops

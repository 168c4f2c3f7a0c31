// Chooses the kernel of a norm's backward pass.
#pragma once

#include <cstdint>
#include <string>

#include "ops/common/row_plan.hpp"
#include "ops/norm/norms.hpp"

namespace kiln::ops {

/// The threads of one block have the registers for the sums of so many columns.
inline constexpr std::int64_t most_block_columns = std::int64_t{32} * norm_resident_threads;

/// The template arguments of `NormGradients` in kernels_src/norm/.
struct NormGradientFormula {
  Norm kind;
  Saved from;
  DType saved;
  DType parameters;
  DType dy;
  DType dx;
  bool has_weight;
  bool has_bias;  ///< and needs it, to recover the normalised row from y
  bool has_dsum;
};

std::string template_argument(const NormGradientFormula& formula);

struct NormBackwardOptions {
  NormGradientFormula formula;
  DType gradients;  ///< of the parameters
  bool wants_dweight;
  bool wants_dbias;
  std::int64_t cols;

  [[nodiscard]] int widest_pack() const { return pack_size_for({formula.saved, formula.dy, formula.dx}); }
  [[nodiscard]] bool wants_sums() const { return wants_dweight || wants_dbias; }
};

struct NormBackwardPlan : Plan {
  NormBackwardOptions options;
  RowPlan rows;
  std::int64_t teams = 0;  ///< the most that are launched, or 0 for the direct kernel

  /// Says whether the teams are slowed down to keep level. Those that share a block are too many for that.
  [[nodiscard]] bool is_paced() const { return rows.rows_per_block() == 1; }

  /// Returns what the number of teams must be a multiple of: whole blocks, and as many as keep each team's
  /// rows aligned alike.
  [[nodiscard]] std::int64_t team_multiple() const {
    return std::max(rows.alignment == Alignment::packs ? 1 : int{rows.pack_size}, rows.rows_per_block());
  }

  /// Returns how many of the `teams` finish so many rows soonest, if only `resident` of them run at once.
  [[nodiscard]] std::int64_t teams_in_waves(std::int64_t row_count, std::int64_t resident) const;

  /// Returns the floats that the sums of so many teams take. The pacer's counter follows them.
  [[nodiscard]] std::int64_t partial_count(std::int64_t team_count) const {
    return (options.wants_dbias ? 2 : 1) * (team_count / rows.rows_per_block()) * options.cols;
  }

  [[nodiscard]] std::size_t scratch_bytes() const {
    return teams == 0 ? 0 : static_cast<std::size_t>(partial_count(teams) + 1) * sizeof(float);
  }
};

/// How the teams of the persistent kernel share a multiprocessor.
struct NormResidency {
  NormResidency(const NormBackwardOptions& options, const RowPlan& rows);

  std::int64_t block_round_bytes;  ///< what one block reads in a round
  int blocks;                      ///< on each multiprocessor
  int stages;                      ///< the rows that a team should have in shared memory or on their way
  unsigned rounds_per_tick;        ///< of the pacer
};

NormBackwardPlan plan_norm_backward(const NormBackwardOptions& options, const Batch& batch, const Gpu& gpu);

/// Returns the most that any alignment needs, so that it holds wherever the tensors lie.
std::size_t most_scratch_bytes(const NormBackwardOptions& options, std::int64_t rows, const Gpu& gpu);

/// Returns the kernel that adds up the sums of the persistent teams.
KernelName norm_total_kernel(const NormBackwardOptions& options);

/// Returns how many of a block's `threads` should add up each column of `rows`.
unsigned column_depth(std::int64_t rows, int threads);

}  // namespace kiln::ops

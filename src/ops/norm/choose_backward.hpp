#pragma once

#include <cstdint>

#include "ops/norm/choose.hpp"

namespace kiln::ops {

/// An absent tensor's type is that of dx.
struct NormBackwardOptions {
  Norm kind;
  Saved from;
  DType saved;
  DType parameters;
  DType dy;
  DType dx;
  DType gradients;  ///< of the parameters
  bool has_weight;
  bool has_bias;  ///< and needs it, to undo it
  bool has_dsum;
  bool wants_dweight;
  bool wants_dbias;

  [[nodiscard]] int pack_size() const { return pack_size_for({saved, dy, dx}); }
  [[nodiscard]] bool wants_sums() const { return wants_dweight || wants_dbias; }
};

struct NormBackwardVariant {
  std::int64_t cols;
  RowPlan plan;
  NormBackwardOptions options;
  std::int16_t stages;  ///< rows that a persistent team has room for in shared memory
  std::int16_t is_persistent;

  [[nodiscard]] Recipe recipe() const;

  // Of a persistent kernel.

  /// What one block reads in a round.
  [[nodiscard]] std::int64_t block_round_bytes() const;

  /// On each multiprocessor.
  [[nodiscard]] int resident_blocks() const;

  [[nodiscard]] unsigned rounds_per_tick() const;
  [[nodiscard]] std::int64_t shared_bytes() const;

  /// As many as are resident at once, in a multiple that keeps each team's rows aligned alike.
  [[nodiscard]] std::int64_t teams(std::int64_t rows, int multiprocessors) const;

  /// The floats of the teams' sums. The pacer's counter follows them.
  [[nodiscard]] std::int64_t partial_count(std::int64_t teams) const {
    return (options.wants_dbias ? 2 : 1) * teams * cols;
  }

  /// 0 if it is not persistent.
  [[nodiscard]] std::size_t scratch_bytes(std::int64_t rows, int multiprocessors) const;
};

NormBackwardVariant choose_norm_backward(const NormBackwardOptions& options, const RowProblem& rows,
                                         cuda::Capability gpu);

/// The most that any alignment needs, so that it holds wherever the tensors lie.
std::size_t most_scratch_bytes(const NormBackwardOptions& options, RowProblem rows,
                               const detail::Device& device);

/// The kernel that adds up the persistent teams' sums.
struct NormTotalVariant {
  DType gradients;
  bool with_dbias;

  [[nodiscard]] Recipe recipe() const;
};

/// How many of a block's `threads` should add up each column of `rows`.
unsigned column_depth(std::int64_t rows, int threads);

}  // namespace kiln::ops

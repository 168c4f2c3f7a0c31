#pragma once

#include <cstdint>

#include <kiln/dtype.hpp>

#include "norm/params.hpp"
#include "ops/common/row_plan.hpp"
#include "ops/common/shipped_kernels.hpp"

namespace kiln::ops {

// An absent tensor's type is that of x, so that it makes no variant of its own.

/// What a model fixes about a norm, apart from its width.
struct NormOptions {
  Norm kind;
  DType x;
  DType residual;
  DType parameters;  ///< of the weight and bias
  DType y;
  bool has_residual;
  bool has_weight;
  bool has_bias;

  [[nodiscard]] int pack_size() const { return pack_size_for({x, residual, y}); }
};

struct NormVariant {
  NormOptions options;
  std::int64_t cols;
  RowPlan plan;

  [[nodiscard]] Recipe recipe() const;
};

NormVariant choose_norm(const NormOptions& options, std::int64_t cols, Alignment alignment);

struct NormBackwardOptions {
  Norm kind;
  Saved from;
  DType saved;
  DType parameters;
  DType dy;
  DType dx;
  bool has_weight;
  bool has_bias;  ///< and needs it, to undo it
  bool has_dsum;
  std::uint8_t gradients;                   ///< of the parameters: none, dweight, or dbias too
  std::array<std::uint8_t, 6> unused = {};  ///< in place of padding, as variants are compared by their bytes

  [[nodiscard]] int pack_size() const { return pack_size_for({saved, dy, dx}); }
};

struct NormBackwardVariant {
  NormBackwardOptions options;
  std::int64_t cols;
  RowPlan plan;

  [[nodiscard]] Recipe recipe() const;

  /// As many as are resident at once, in a multiple that keeps each team's rows aligned alike.
  [[nodiscard]] std::int64_t teams(std::int64_t rows, int multiprocessors) const;
};

NormBackwardVariant choose_norm_backward(const NormBackwardOptions& options, std::int64_t cols,
                                         Alignment alignment);

}  // namespace kiln::ops

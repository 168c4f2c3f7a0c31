#pragma once

#include <cstdint>

#include <kiln/dtype.hpp>

#include "norm/params.hpp"
#include "ops/common/row_plan.hpp"
#include "ops/common/shipped_kernels.hpp"

namespace kiln::ops {

/// How kernels_src/ spells it.
std::string_view device_name(Norm kind);

/// What a model fixes about a norm, apart from its width. An absent tensor's type is that of x, so that it
/// makes no kernel of its own.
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

}  // namespace kiln::ops

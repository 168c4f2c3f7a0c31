#pragma once

#include <cstdint>

#include <kiln/dtype.hpp>

#include "norm/params.hpp"
#include "ops/common/row_plan.hpp"
#include "ops/common/shipped_kernels.hpp"

namespace kiln::ops {

/// What a model fixes about a norm, apart from its width.
struct NormOptions {
  Norm kind;
  DType x;
  DType parameters;  ///< of the weight and bias; that of x if there is neither
  DType y;
  bool has_weight;
  bool has_bias;
  std::uint16_t unused = 0;  ///< in place of padding, as variants are compared by their bytes

  /// Elements per pack: a full access of the wider of x and y, so that both coalesce.
  [[nodiscard]] int pack_size() const;
};

/// One instantiation of the forward kernel.
struct NormVariant {
  NormOptions options;
  RowPlan plan;

  [[nodiscard]] Recipe recipe() const;
};

/// A width that is no whole number of packs is never aligned, whatever `alignment` says.
NormVariant choose_norm(const NormOptions& options, std::int64_t cols, Alignment alignment,
                        cuda::Capability gpu);

}  // namespace kiln::ops

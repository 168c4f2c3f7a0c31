#pragma once

#include <cstdint>

#include "ops/common/row_plan.hpp"
#include "ops/common/shipped_kernels.hpp"

namespace kiln::ops {

/// What a loss's call is to produce.
enum class LossOutputs : std::uint8_t { loss, gradient, both };

constexpr LossOutputs loss_outputs(bool wants_loss, bool wants_gradient) {
  if (!wants_gradient) {
    return LossOutputs::loss;
  }
  return wants_loss ? LossOutputs::both : LossOutputs::gradient;
}

struct CrossEntropyOptions {
  LossOutputs outputs;
  DType dtype;
};

struct CrossEntropyVariant {
  CrossEntropyOptions options;
  RowPlan plan;

  [[nodiscard]] Recipe recipe() const;
};

CrossEntropyVariant choose_cross_entropy(const CrossEntropyOptions& options, const RowProblem& rows,
                                         cuda::Capability gpu);

struct FocalOptions {
  LossOutputs outputs;
  DType dtype;
  bool squared;  ///< gamma is 2
};

struct FocalVariant {
  std::int64_t cols;
  FocalOptions options;
  std::uint8_t pack_size;
  std::int32_t slots;

  [[nodiscard]] Recipe recipe() const;
  [[nodiscard]] std::int64_t blocks(std::int64_t rows) const;
};

/// Enough to fill a GPU. Fewer are cut into smaller tiles.
inline constexpr std::int64_t least_large_focal_elements = 1 << 20;

/// The alignment is that of the logits and their gradient as flat arrays, which rows with gaps are not.
FocalVariant choose_focal(const FocalOptions& options, const RowProblem& rows);

/// The kernel that adds up the blocks' parts of the focal loss.
struct FocalTotalVariant {
  std::int32_t threads = 1024;

  [[nodiscard]] Recipe recipe() const;
};

}  // namespace kiln::ops

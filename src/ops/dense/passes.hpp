// The dense operations, once checked: which products and kernels they are made of.
#pragma once

#include <span>

#include "ops/dense/dense_call.hpp"

namespace kiln::ops {

/// One product after another.
struct ForwardPass {
  DenseOp op;
  std::span<const DenseProduct> products;

  /// The scratch memory that it needs beside cuBLASLt's.
  [[nodiscard]] std::size_t own_bytes(const detail::Device& device) const;
  void run(const DenseSetting& setting, std::byte* memory, const detail::Device& device) const;
};

struct BackwardPass {
  std::span<const LayerGradients> layers;
  OuterGradients outer;
  bool accumulates;

  [[nodiscard]] std::size_t own_bytes(const detail::Device& device) const;
  void run(const DenseSetting& setting, std::byte* memory, const detail::Device& device) const;
};

}  // namespace kiln::ops

// Runs attention for a few queries by splitting the keys, as decoding does.
#pragma once

#include <cstddef>
#include <vector>

#include "ops/attention/plan.hpp"

namespace kiln::ops {

class KeySplits {
 public:
  KeySplits(const AttentionVariant& variant, const AttentionSizes& sizes, const Gpu& gpu);

  static std::vector<KernelName> kernels(const AttentionVariant& variant);

  [[nodiscard]] std::size_t workspace_bytes() const;

  /// Queues the kernels. `params` must be complete but for the splits and their memory.
  void launch(const Call& call, DecodeParams params, const Workspace& workspace) const;

 private:
  AttentionVariant variant_;
  AttentionPlan plan_;
  std::int64_t rows_;       ///< of the output
  std::int64_t fragments_;  ///< each of which needs a block for each split
  std::int64_t splits_;     ///< among blocks
  std::int64_t warps_;      ///< of a block, which split its keys further
};

}  // namespace kiln::ops

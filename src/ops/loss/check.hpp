#pragma once

#include <kiln/ops/loss.hpp>

#include "loss/params.hpp"
#include "ops/loss/choose.hpp"

namespace kiln::ops {

/// A call that passed every check.
struct CheckedCrossEntropy {
  CrossEntropyOptions options;
  RowProblem rows;
  CrossEntropyParams params;
};

CheckedCrossEntropy check_cross_entropy(const CrossEntropyArgs& args);
CheckedCrossEntropy check_cross_entropy_backward(const CrossEntropyBackwardArgs& args);

struct CheckedFocal {
  FocalOptions options;
  RowProblem rows;
  FocalParams params;  ///< without the blocks and their partial sums
};

CheckedFocal check_focal(const FocalLossArgs& args);

}  // namespace kiln::ops

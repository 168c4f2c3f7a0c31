#pragma once

#include <kiln/ops/softmax.hpp>

#include "ops/softmax/choose.hpp"
#include "softmax/params.hpp"

namespace kiln::ops {

/// A call that passed every check.
struct CheckedSoftmax {
  SoftmaxOptions options;
  RowProblem rows;
  SoftmaxParams params;
};

CheckedSoftmax check_softmax(const SoftmaxArgs& args);
CheckedSoftmax check_softmax_backward(const SoftmaxBackwardArgs& args);

}  // namespace kiln::ops

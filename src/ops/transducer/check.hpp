#pragma once

#include <kiln/ops/transducer.hpp>

#include "ops/common/footprint.hpp"
#include "ops/transducer/choose.hpp"
#include "transducer/params.hpp"

namespace kiln::ops {

/// The `params` of each lack their tiling and their scratch memory.
template <class Params>
struct CheckedJoint {
  JointVariant variant;
  std::int64_t cols;
  Params params;
  Footprint footprint;
};

CheckedJoint<JointParams> check_joint(const TransducerJointArgs& args);
CheckedJoint<JointBackwardParams> check_joint(const TransducerJointBackwardArgs& args);

struct CheckedTransducerLoss {
  TransducerLossOptions options;
  RowProblem rows;
  TransducerLossParams params;
  Footprint footprint;
};

CheckedTransducerLoss check_transducer_loss(const TransducerLossArgs& args);
CheckedTransducerLoss check_transducer_loss(const TransducerLossBackwardArgs& args);

}  // namespace kiln::ops

#pragma once

#include "ops/common/operation.hpp"

namespace kiln::ops {

Operation describe_cross_entropy();
Operation describe_cross_entropy_backward();
Operation describe_focal_loss();

}  // namespace kiln::ops

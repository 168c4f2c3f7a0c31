#pragma once

#include "ops/common/operation.hpp"

namespace kiln::ops {

Operation describe_softmax();
Operation describe_softmax_backward();

}  // namespace kiln::ops

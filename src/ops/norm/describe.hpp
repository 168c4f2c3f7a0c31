#pragma once

#include "ops/common/operation.hpp"

namespace kiln::ops {

Operation describe_layer_norm();
Operation describe_rms_norm();
Operation describe_layer_norm_backward();
Operation describe_rms_norm_backward();

}  // namespace kiln::ops

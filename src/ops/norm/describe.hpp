#pragma once

#include "ops/common/operation.hpp"

namespace kiln::ops {

Operation describe_layer_norm();
Operation describe_rms_norm();

}  // namespace kiln::ops

#pragma once

#include "ops/common/operation.hpp"

namespace kiln::ops {

Operation describe_rope();
Operation describe_rope_backward();

}  // namespace kiln::ops

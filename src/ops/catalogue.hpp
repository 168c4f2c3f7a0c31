#pragma once

#include <vector>

#include "ops/common/operation.hpp"

namespace kiln::ops {

/// Every operation. It drives `kiln ops`, `kiln warm` and the test that compiles for all targets.
std::vector<Operation> catalogue();

}  // namespace kiln::ops

#pragma once

#include <string_view>
#include <vector>

#include "ops/common/operation.hpp"

namespace kiln::ops {

/// Every operation. It drives `kiln ops`, `kiln warm` and the test that compiles for all targets.
const std::vector<Operation>& catalogue();

/// Null if there is none of that name.
const Operation* find_operation(std::string_view name);

}  // namespace kiln::ops

// Models the matrix instructions.
//
// A `wgmma` is as late as it may be: it reads its operands only when it is waited for, and its sums hold NaN
// until then. So an operand that is reused or a sum that is read too early gives a wrong result.
#pragma once

#include "harness/device/interface.hpp"

namespace harness {

extern const TensorCores tensor_cores;

}  // namespace harness

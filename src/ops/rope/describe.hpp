#pragma once

#include "ops/common/operation.hpp"
#include "ops/rope/choose.hpp"

namespace kiln::ops {

Operation describe_rope();
Operation describe_rope_backward();

// The problem that a call is recorded as.
FieldValues fields_of(const RopeOptions& options, std::int64_t unused);

}  // namespace kiln::ops

#pragma once

#include "ops/common/operation.hpp"
#include "ops/softmax/choose.hpp"

namespace kiln::ops {

Operation describe_softmax();
Operation describe_softmax_backward();

// The problem that a call is recorded as.
FieldValues fields_of(const SoftmaxOptions& options, std::int64_t unused);

}  // namespace kiln::ops

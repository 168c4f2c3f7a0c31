#pragma once

#include "ops/common/operation.hpp"
#include "ops/loss/choose.hpp"

namespace kiln::ops {

Operation describe_cross_entropy();
Operation describe_cross_entropy_backward();
Operation describe_focal_loss();

// The problem that a call is recorded as.
FieldValues fields_of(const CrossEntropyOptions& options, std::int64_t cols);
FieldValues fields_of(const FocalOptions& options, std::int64_t cols);

}  // namespace kiln::ops

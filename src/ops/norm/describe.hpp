#pragma once

#include "ops/common/operation.hpp"
#include "ops/norm/choose_backward.hpp"

namespace kiln::ops {

Operation describe_layer_norm();
Operation describe_rms_norm();
Operation describe_layer_norm_backward();
Operation describe_rms_norm_backward();

// The problem that a call is recorded as.
FieldValues fields_of(const NormOptions& options, std::int64_t cols);
FieldValues fields_of(const NormBackwardOptions& options, std::int64_t cols);

}  // namespace kiln::ops

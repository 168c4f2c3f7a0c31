#pragma once

#include "ops/common/operation.hpp"
#include "ops/transducer/choose.hpp"

namespace kiln::ops {

std::vector<Operation> describe_transducer_operations();

// The problem that a call is recorded as.
FieldValues fields_of(const JointOptions& options, std::int64_t unused);
FieldValues fields_of(const TransducerLossOptions& options, std::int64_t cols);

}  // namespace kiln::ops

#pragma once

#include "ops/common/operation.hpp"
#include "ops/dense/choose.hpp"

namespace kiln::ops {

Operation describe_matmul();
Operation describe_linear();
Operation describe_linear_backward();

FieldValues fields_of(const DenseOptions& options, std::int64_t unused);

}  // namespace kiln::ops

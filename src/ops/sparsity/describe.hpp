#pragma once

#include "ops/common/operation.hpp"
#include "ops/sparsity/choose.hpp"

namespace kiln::ops {

Operation describe_permutation_search();

FieldValues fields_of(const SparsityOptions& options, std::int64_t unused);

}  // namespace kiln::ops

#pragma once

#include "ops/common/operation.hpp"
#include "ops/index/choose.hpp"

namespace kiln::ops {

std::vector<Operation> describe_index_operations();

FieldValues fields_of(const IndexOptions& options, std::int64_t unused);

}  // namespace kiln::ops

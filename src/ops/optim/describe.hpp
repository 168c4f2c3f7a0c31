#pragma once

#include "ops/common/operation.hpp"
#include "ops/optim/choose.hpp"

namespace kiln::ops {

std::vector<Operation> describe_list_operations();

FieldValues fields_of(const ListOptions& options, std::int64_t unused);

}  // namespace kiln::ops

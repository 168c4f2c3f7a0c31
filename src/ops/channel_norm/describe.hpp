#pragma once

#include "ops/channel_norm/choose.hpp"
#include "ops/common/operation.hpp"

namespace kiln::ops {

std::vector<Operation> describe_channel_norms();

FieldValues fields_of(const ChannelOptions& options, std::int64_t unused);

}  // namespace kiln::ops

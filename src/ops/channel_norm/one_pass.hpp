#pragma once

#include "ops/channel_norm/check.hpp"

namespace kiln::ops {

/// Does either pass of a group norm whose slices fit on the chip. Otherwise it is false, with nothing done.
bool try_one_pass(Runtime& runtime, const CheckedChannelNorm& checked, StreamRef stream);

/// For any alignment, and any smaller batch.
std::size_t most_one_pass_bytes(const CheckedChannelNorm& checked);

}  // namespace kiln::ops

#pragma once

#include <span>

#include "harness/device/interface.hpp"

namespace harness {

/// Runs one block of a kernel with a fiber per thread. Returns false if its threads wait for each other
/// forever.
///
/// The schedule is the least kind that a GPU may choose: each warp runs for as long as it can before the next
/// one starts, from the first warp in even blocks and from the last in odd ones. Shared memory starts as NaN.
/// A background copy spoils its destination at once, and arrives only when it is waited for. So a read that
/// nothing orders after its write sees the wrong value every time.
bool run_block(const Entry& kernel, void** arguments, Index block, Index block_size, Index grid_size,
               std::span<char> dynamic_shared);

}  // namespace harness

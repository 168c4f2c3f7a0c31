#pragma once

#include "harness/block.hpp"

namespace harness {

/// Runs the cluster that starts with the block `first`; without clusters, that block alone. Each runs for as
/// long as it can before the next. Shared memory starts as NaN.
///
/// It aborts if the threads wait for each other forever, or if one writes to a block that may not have
/// started, or has finished.
void run_cluster(const Grid& grid, Index first);

}  // namespace harness

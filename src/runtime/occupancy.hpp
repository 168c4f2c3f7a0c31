#pragma once

#include <kiln/kernel.hpp>

#include "runtime/shared_binary.hpp"

namespace kiln::detail {

/// The query's stream is the scope's. Throws if no block fits.
Occupancy find_occupancy(const ContextScope& scope, const Resident& kernel, const OccupancyQuery& query);

/// How many run at once, of a launch whose blocks and clusters have one dimension. Without any, each block
/// counts as one.
std::int64_t resident_clusters(const ContextScope& scope, const Resident& kernel, const LaunchConfig& config);

}  // namespace kiln::detail

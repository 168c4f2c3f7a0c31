#pragma once

#include <kiln/kernel.hpp>

#include "runtime/shared_binary.hpp"

namespace kiln::detail {

/// The query's stream is the scope's. Throws if no block fits.
Occupancy find_occupancy(const ContextScope& scope, const Resident& kernel, const OccupancyQuery& query);

}  // namespace kiln::detail

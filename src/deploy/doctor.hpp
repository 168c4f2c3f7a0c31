// The checks behind `kiln doctor`.
#pragma once

#include <vector>

#include <kiln/runtime.hpp>

#include "deploy/finding.hpp"

namespace kiln::deploy {

/// Tries everything that a launch needs, and goes on as far as it can after a failure. It leaves no entry in
/// the cache.
std::vector<Finding> diagnose(const RuntimeOptions& options);

}  // namespace kiln::deploy

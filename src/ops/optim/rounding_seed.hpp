#pragma once

#include <kiln/ops/define/call.hpp>

#include "ops/optim/plan.hpp"

namespace kiln::ops {

/// Returns what the kernels get as the step of a call that was given none. It is never above 0.
///
/// The step seeds stochastic rounding. With one seed for ever, an element whose gradient repeats would be
/// rounded back to where it was at every step.
int seed_without_step(const Call& call, const ListOptions& options);

}  // namespace kiln::ops

// The weight's gradient of a plain 1 x 1 convolution is one matmul with a very long sum. On Hopper, cuBLASLt
// splits that sum at less cost than kiln's kernel does.
#pragma once

#include "ops/conv/images.hpp"
#include "ops/conv/plan.hpp"

namespace kiln::ops {

/// Returns the workspace that cuBLASLt needs for this gradient, or 0 if it is one for kiln's kernel. The
/// images must have been simplified.
std::size_t matmul_workspace_bytes(const ConvTarget& target, const Image& dz, const Image& x,
                                   const Window& window, const GradientSums& sums);

/// Queues a gradient that has such a workspace. Returns false, with nothing done, where cuBLASLt cannot be
/// had.
bool try_as_matmul(const Call& call, DType dtype, const Image& dz, const Image& x, const GradientSums& sums,
                   const Workspace& workspace);

}  // namespace kiln::ops

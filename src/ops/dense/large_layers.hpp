// Runs a large layer with its activation in one kernel: the host's side of kernels_src/dense/layer_hopper.cu.
#pragma once

#include <vector>

#include <kiln/ops/define.hpp>

#include "ops/dense/matrices.hpp"

namespace kiln::ops {

/// Returns every kernel that `try_large_layer` may launch.
std::vector<KernelName> large_layer_kernels(const DenseTypes& types, const Gpu& gpu);

/// Queues the whole of a matmul, if the kernel takes it and beats cuBLASLt with a second pass for the
/// activation. Otherwise it does nothing and returns false.
bool try_large_layer(const Call& call, const DenseTypes& types, const Matmul& matmul);

}  // namespace kiln::ops

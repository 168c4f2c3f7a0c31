// Runs the layers of a few rows, where reading the weights takes all the time.
#pragma once

#include <vector>

#include <kiln/ops/define.hpp>

#include "ops/dense/matrices.hpp"

namespace kiln::ops {

/// Returns every kernel that `multiply_few_rows` may launch.
std::vector<KernelName> few_rows_kernels(const DenseTypes& types, const Gpu& gpu);

/// Says whether one of those kernels can do the matmul, and is faster at it than cuBLASLt.
bool has_few_rows(const Matmul& matmul, Accumulation accumulation, const Gpu& gpu);

/// Queues the whole of a matmul for which `has_few_rows` holds.
void multiply_few_rows(const Call& call, const DenseTypes& types, const Matmul& matmul);

}  // namespace kiln::ops

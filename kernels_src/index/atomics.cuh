#pragma once

#include "common/floats.cuh"
#include "common/ptx.cuh"

namespace kiln {

/// Adds a pack to aligned sums in global memory, each element atomically.
template <int N>
__device__ inline void add_atomically(float* sums, const Floats<N>& terms) {
  if constexpr (N == 1) {
    atomicAdd(sums, terms.values[0]);
  } else {
#pragma unroll
    for (int i = 0; i < N; i += 4) {
      ptx::add_four(sums + i, terms.values + i);
    }
  }
}

}  // namespace kiln

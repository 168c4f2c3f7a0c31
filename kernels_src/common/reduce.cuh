// Reductions across the threads that share a row. The order is fixed, so results repeat bit for bit.
#pragma once

#include "common/floats.cuh"

namespace kiln {

inline constexpr int warp_size = 32;

/// Sums over each aligned group of `Lanes` threads of a warp. Other groups may have left the kernel.
template <int Lanes, int N>
__device__ inline Floats<N> lane_sum(Floats<N> partial) {
  const unsigned first_lane = threadIdx.x % warp_size / Lanes * Lanes;
  const unsigned group = (~0U >> (warp_size - Lanes)) << first_lane;
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2) {
    partial = partial.map([&](float value, int) { return value + __shfl_xor_sync(group, value, distance); });
  }
  return partial;
}

/// Sums N values over a team: a power of two of a warp's threads, or a whole block of several warps.
/// Every thread gets the totals.
///
/// Each `Step` has its own shared memory, so that one barrier per sum is enough. A kernel uses each once.
template <int Threads, int Step, int N>
__device__ inline Floats<N> team_sum(const Floats<N>& partial) {
  if constexpr (Threads <= warp_size) {
    return lane_sum<Threads>(partial);
  } else {
    constexpr int warps = Threads / warp_size;
    __shared__ __align__(16) Floats<N> warp_totals[warps];

    const Floats<N> warp_total = lane_sum<warp_size>(partial);
    if (threadIdx.x % warp_size == 0) {
      warp_totals[threadIdx.x / warp_size] = warp_total;
    }
    __syncthreads();

    // Reading a few totals from shared memory is quicker than a second round of shuffles.
    constexpr int few_warps = 8;
    if constexpr (warps <= few_warps) {
      Floats<N> total = warp_totals[0];
#pragma unroll
      for (int warp = 1; warp < warps; ++warp) {
        total = total + warp_totals[warp];
      }
      return total;
    } else {
      const unsigned lane = threadIdx.x % warp_size;
      return lane_sum<warp_size>(lane < warps ? warp_totals[lane] : Floats<N>{});
    }
  }
}

}  // namespace kiln

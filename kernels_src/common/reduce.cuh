// These functions reduce across the threads that share a row. The order is fixed, so results repeat bit for
// bit.
#pragma once

#include "common/floats.cuh"
#include "common/mailbox.cuh"
#include "common/row_params.hpp"
#include "common/types.cuh"

namespace kiln {

/// A reduction has an identity and a way to combine two partial results. One that has settings is passed to
/// the functions below as an object.
template <int N>
struct Sum {
  using Value = Floats<N>;
  static __device__ Value identity() { return {}; }
  static __device__ Value combine(const Value& a, const Value& b) { return a + b; }
};

/// Reduces over each aligned group of `Lanes` threads of a warp. Other groups may have left the kernel.
template <int Lanes, class Reduction, class Value>
__device__ inline Value lane_reduce(Value partial, Reduction reduction = {}) {
  const unsigned first_lane = threadIdx.x % warp_size / Lanes * Lanes;
  const unsigned group = (~0U >> (warp_size - Lanes)) << first_lane;
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2) {
    const Value other =
        partial.map([&](float value, int) { return __shfl_xor_sync(group, value, distance); });
    partial = reduction.combine(partial, other);
  }
  return partial;
}

/// Adds up each of N values over a warp. The total of value i goes to the lanes for which lane / (32 / N) is
/// i. Halving what each lane holds takes N shuffles in place of 5 N.
template <int N, int Lanes = warp_size>
__device__ inline float scattered_sums(const Floats<N>& values) {
  if constexpr (N == 1) {
    return lane_reduce<Lanes, Sum<1>>(values).values[0];
  } else {
    const bool keeps_upper = (threadIdx.x & Lanes / 2) != 0;
    return scattered_sums<N / 2, Lanes / 2>(Floats<N / 2>().map([&](float, int i) {
      const float lower = values.values[i];
      const float upper = values.values[i + N / 2];
      return (keeps_upper ? upper : lower) + __shfl_xor_sync(~0U, keeps_upper ? lower : upper, Lanes / 2);
    }));
  }
}

/// Reduces over a power of two of a warp's threads, or over a whole block of several warps.
///
/// One barrier is enough because consecutive calls use different shared memory: a kernel that makes the same
/// reduction again counts its `round`s.
template <int Threads, class Reduction, class Value>
__device__ inline Value block_reduce(const Value& partial, unsigned round = 0, Reduction reduction = {}) {
  if constexpr (Threads <= warp_size) {
    return lane_reduce<Threads, Reduction>(partial, reduction);
  } else {
    constexpr int warps = Threads / warp_size;
    __shared__ __align__(16) Value buffers[2][warps];
    Value* const warp_totals = buffers[round % 2];

    const Value warp_total = lane_reduce<warp_size, Reduction>(partial, reduction);
    if (threadIdx.x % warp_size == 0) {
      warp_totals[threadIdx.x / warp_size] = warp_total;
    }
    __syncthreads();

    // Reading a few totals from shared memory is quicker than a second round of shuffles.
    constexpr int few_warps = 8;
    if constexpr (warps <= few_warps) {
      Value total = warp_totals[0];
#pragma unroll
      for (int warp = 1; warp < warps; ++warp) {
        total = reduction.combine(total, warp_totals[warp]);
      }
      return total;
    } else {
      const unsigned lane = threadIdx.x % warp_size;
      return lane_reduce<warp_size, Reduction>(lane < warps ? warp_totals[lane] : Reduction::identity(),
                                               reduction);
    }
  }
}

/// Reduces over the blocks of a cluster. Each block writes its total into every block's shared memory, so
/// that none has to stay alive for another to read.
template <int Threads, class Reduction, int N>
__device__ inline Floats<N> cluster_reduce(const Floats<N>& partial, unsigned round, Reduction reduction) {
  __shared__ Floats<N> buffers[2][max_row_blocks];
  __shared__ Mailbox mailbox;
  const unsigned blocks = ptx::cluster_size();
  if (round == 0 && blocks > 1) {
    mailbox.open();
  }
  const Floats<N> block_total = block_reduce<Threads, Reduction>(partial, round, reduction);
  if (blocks == 1) {
    return block_total;
  }
  if (round == 0) {
    ptx::await_cluster_start();
  }

  Floats<N>* const block_totals = buffers[round % 2];
  if (threadIdx.x < blocks) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      mailbox.send(round, &block_totals[blockIdx.x % blocks].values[i], threadIdx.x, block_total.values[i]);
    }
  }
  mailbox.receive(round, blocks * N);

  const unsigned block = threadIdx.x % max_row_blocks;
  return lane_reduce<max_row_blocks, Reduction>(block < blocks ? block_totals[block] : Reduction::identity(),
                                                reduction);
}

/// Reduces over the team of a `RowLayout`. Every thread gets the result. Each kind of reduction counts its
/// own `round`s.
template <class Layout, class Reduction, class Value>
__device__ inline Value team_reduce(const Value& partial, unsigned round = 0, Reduction reduction = {}) {
  if constexpr (Layout::split() == Split::cluster) {
    return cluster_reduce<Layout::threads>(partial, round, reduction);
  } else {
    return block_reduce<Layout::threads, Reduction>(partial, round, reduction);
  }
}

template <class Layout, int N>
__device__ inline Floats<N> team_sum(const Floats<N>& partial, unsigned round = 0) {
  return team_reduce<Layout, Sum<N>>(partial, round);
}

}  // namespace kiln

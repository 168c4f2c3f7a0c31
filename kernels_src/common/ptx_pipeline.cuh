// These instructions of sm_90 let some warps of a block move data while others compute: barriers, the tensor
// memory accelerator (TMA), and the exchange of registers.
#pragma once

#include "common/ptx.cuh"

namespace kiln::ptx {

/// An `mbarrier` lies in shared memory. A phase ends when the expected threads and bytes have all arrived.
struct Barrier {
  unsigned long long state;
};

/// Describes a tensor to TMA. A kernel takes it as a `const __grid_constant__` parameter.
struct __align__(128) TensorMap {
  unsigned char bytes[128];
};

__device__ inline void initialise(Barrier& barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;"
               :
               : "r"(shared_address(&barrier)), "r"(arrivals)
               : "memory");
}

/// Lets the other blocks of a cluster use the barriers that this thread has initialised, once the cluster has
/// started.
__device__ inline void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::: "memory");
}

/// Arrives at the barrier with this address in the cluster's block number `block`.
__device__ inline void arrive_in_block(Barrier& barrier, int block) {
  asm volatile(
      "{ .reg .u32 to; mapa.shared::cluster.u32 to, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [to]; }"
      :
      : "r"(shared_address(&barrier)), "r"(block)
      : "memory");
}

__device__ inline void arrive(Barrier& barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" : : "r"(shared_address(&barrier)) : "memory");
}

/// Arrives, and makes the phase wait for copies of so many `bytes` too.
__device__ inline void arrive_and_expect(Barrier& barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               :
               : "r"(shared_address(&barrier)), "r"(bytes)
               : "memory");
}

/// Waits until the latest phase with this `parity` has ended. On a new barrier, parity 1 has.
__device__ inline void await_phase(Barrier& barrier, unsigned parity) {
  asm volatile(
      "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }"
      :
      : "r"(shared_address(&barrier)), "r"(parity)
      : "memory");
}

/// Waits until so many `threads` have come to the named barrier `id`, which is from 1 to 15.
__device__ inline void sync_threads(int id, int threads) {
  asm volatile("bar.sync %0, %1;" : : "r"(id), "r"(threads) : "memory");
}

/// Counts this warp among the `threads` of a named barrier, and does not wait.
__device__ inline void signal_threads(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" : : "r"(id), "r"(threads) : "memory");
}

/// Lets TMA and `wgmma` see this thread's earlier writes to shared memory, once a barrier has followed.
__device__ inline void publish_shared_writes() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Orders this thread's use of a counter in global memory with the work of TMA that the counter guards.
__device__ inline void fence_global_copies() {
  asm volatile("fence.proxy.async.global;" ::: "memory");
}

/// Starts to load a box of a tensor with four axes. The dense axis comes first in `at`.
__device__ inline void load_box(void* shared, const TensorMap& map, const int (&at)[4], Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4, "
      "%5}], [%6];"
      :
      : "r"(shared_address(shared)), "l"(&map), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]),
        "r"(shared_address(&barrier))
      : "memory");
}

/// Starts to load a box into both blocks of a cluster of two, and tells the barrier of each.
__device__ inline void load_box_to_pair(void* shared, const TensorMap& map, const int (&at)[4],
                                        Barrier& barrier) {
  constexpr unsigned short both_blocks = 3;
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], "
      "[%1, "
      "{%2, %3, %4, %5}], [%6], %7;"
      :
      : "r"(shared_address(shared)), "l"(&map), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]),
        "r"(shared_address(&barrier)), "h"(both_blocks)
      : "memory");
}

/// Starts to store a box. What lies outside the tensor is dropped.
__device__ inline void store_box(const void* shared, const TensorMap& map, const int (&at)[4]) {
  asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%1, {%2, %3, %4, %5}], [%0];"
               :
               : "r"(shared_address(shared)), "l"(&map), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3])
               : "memory");
}

/// Waits until this thread's calls of `store_box` have read their shared memory.
__device__ inline void await_stores_read() {
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::: "memory");
}

/// Starts to load a multiple of 16 `bytes`, between addresses that are aligned to 16.
__device__ inline void load_bytes(void* shared, const void* global, int bytes, Barrier& barrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
               :
               : "r"(shared_address(shared)), "l"(global), "r"(bytes), "r"(shared_address(&barrier))
               : "memory");
}

/// Adds floats in shared memory to floats in global memory, each atomically. It returns once it has read
/// them.
__device__ inline void add_floats(float* global, const float* shared, int bytes) {
  asm volatile(
      "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2; "
      "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"
      :
      : "l"(global), "r"(shared_address(shared)), "r"(bytes)
      : "memory");
}

/// Waits until this thread's calls of `add_floats` have reached global memory.
__device__ inline void await_additions() {
  asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}

/// Gives up all but `Count` registers of each thread. A whole warpgroup must call it.
template <int Count>
__device__ inline void release_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" : : "n"(Count));
}

/// Waits until each thread has `Count` registers. A whole warpgroup must call it.
template <int Count>
__device__ inline void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" : : "n"(Count));
}

}  // namespace kiln::ptx

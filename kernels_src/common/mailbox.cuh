#pragma once

#include "common/ptx.cuh"

namespace kiln {

/// Lets the blocks of a cluster write floats into each other's shared memory, round after round. It lies in
/// shared memory itself. The cluster's own barrier would also wait for every earlier store to global memory,
/// which takes a microsecond. In a cluster of one block, sending is an illegal instruction.
///
/// A block may be one round ahead of another, so rounds must take two buffers in turn. Between reading one
/// round and sending the next, a block must pass a `__syncthreads`.
class Mailbox {
 public:
  /// Every thread calls this once, and `ptx::await_cluster_start` before the first `send`.
  __device__ void open() {
    if (threadIdx.x == 0) {
      ptx::open_mailbox(&arrivals_[0]);
      ptx::open_mailbox(&arrivals_[1]);
    }
    ptx::announce_cluster_start();
  }

  /// Writes `value` to the address `shared` in the cluster's block number `block`.
  __device__ void send(unsigned round, const float* shared, unsigned block, float value) {
    ptx::send_to_block(shared, block, value, &arrivals_[round % 2]);
  }

  /// Waits until so many `floats` of this round have come. Every thread calls it.
  __device__ void receive(unsigned round, unsigned floats) {
    if (threadIdx.x == 0) {
      ptx::expect_mail(&arrivals_[round % 2], 4 * floats);
    }
    ptx::await_mail(&arrivals_[round % 2], round / 2 % 2);
  }

 private:
  unsigned long long arrivals_[2];
};

}  // namespace kiln

// The host's twin of kernels_src/common/ptx_pipeline.cuh, which takes its place in the harness.
#pragma once

#include "ptx.hpp"

namespace kiln::ptx {

struct Barrier {
  unsigned long long state;
};

struct TensorMap {
  unsigned char bytes[128];
};

inline void initialise(Barrier& barrier, int arrivals) {
  harness::services->barriers->initialise(&barrier, arrivals);
}

inline void publish_barriers() {}

inline void arrive_in_block(Barrier& barrier, int block) {
  harness::services->barriers->arrive_in_block(&barrier, block);
}

inline void arrive(Barrier& barrier) {
  harness::services->barriers->arrive(&barrier, 0);
}

inline void arrive_and_expect(Barrier& barrier, int bytes) {
  harness::services->barriers->arrive(&barrier, bytes);
}

inline void await_phase(Barrier& barrier, unsigned parity) {
  harness::services->barriers->await_phase(&barrier, parity);
}

inline void sync_threads(int id, int threads) {
  harness::services->barriers->meet_threads(id, threads, true);
}

inline void signal_threads(int id, int threads) {
  harness::services->barriers->meet_threads(id, threads, false);
}

inline void publish_shared_writes() {}

inline void fence_global_copies() {}

inline void load_box(void* shared, const TensorMap& map, const int (&at)[4], Barrier& barrier) {
  harness::services->barriers->load_box(shared, &map, at, &barrier);
}

inline void load_box_to_pair(void* shared, const TensorMap& map, const int (&at)[4], Barrier& barrier) {
  harness::services->barriers->load_box_to_pair(shared, &map, at, &barrier);
}

inline void store_box(const void* shared, const TensorMap& map, const int (&at)[4]) {
  harness::services->barriers->store_box(shared, &map, at);
}

inline void await_stores_read() {
  harness::services->barriers->await_stores_read();
}

inline void load_bytes(void* shared, const void* global, int bytes, Barrier& barrier) {
  harness::services->barriers->load_bytes(shared, global, bytes, &barrier);
}

inline void add_floats(float* global, const float* shared, int bytes) {
  for (int i = 0; i < bytes / 4; i += 4) {
    add_four(global + i, shared + i);
  }
}

inline void await_additions() {}

template <int Count>
void release_registers() {}

template <int Count>
void claim_registers() {}

}  // namespace kiln::ptx

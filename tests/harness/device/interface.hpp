// What a kernel compiled for the CPU and the harness's scheduler know of each other. Both compile this file.
#pragma once

namespace harness {

struct Index {
  unsigned x;
  unsigned y;
  unsigned z;
};

/// The scheduler's side. `thread` is that of the fiber that is running.
struct Services {
  Index thread;
  Index block;
  Index block_size;
  Index grid_size;
  void (*barrier)();
  unsigned (*shuffle)(unsigned mask, unsigned value, unsigned source_lane);

  // The running thread's background copies to shared memory.
  void (*start_copy)(void* to, const void* from, unsigned bytes);
  void (*close_copy_group)();
  void (*await_copies)(int pending_groups);

  char* dynamic_shared;

  // The cluster, which lies along x.
  unsigned cluster_blocks;
  void (*arrive_in_cluster)();
  void (*await_cluster)();
  void (*store_in_block)(const float* shared, unsigned block, float value);
};

/// The kernel's side, which its library exports under the kernel's symbol.
struct Entry {
  void (*run)(void** arguments);
  const Services** services;  ///< where it looks for those of the block that is running
  int parameter_count;
  const unsigned long* parameter_sizes;
  char* shared_begin;  ///< all of the library's __shared__ variables lie in this range
  char* shared_end;
};

}  // namespace harness

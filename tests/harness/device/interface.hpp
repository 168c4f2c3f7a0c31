// What a kernel compiled for the CPU and the harness's scheduler know of each other. Both compile this file.
#pragma once

namespace harness {

struct Index {
  unsigned x;
  unsigned y;
  unsigned z;
};

/// The dynamic shared memory starts at this 32-bit address, as it does on sm_90.
constexpr unsigned first_shared_address = 1024;

/// One thread's part in a `wgmma`.
struct Product {
  float* sums;
  const unsigned* a_words;  ///< null if A has a descriptor
  unsigned long long a;
  unsigned long long b;
  int cols;
  bool is_bf16;
  bool transposes_a;
  bool transposes_b;
  bool adds;
};

/// The matrix instructions. They are in the scheduler's library because that is optimised.
struct TensorCores {
  void (*multiply_tiles)(bool is_bf16, float* sums, const unsigned* a, const unsigned* b);
  void (*load_matrices)(bool transposed, unsigned* words, unsigned address);
  void (*store_transposed_matrices)(const unsigned* words, unsigned address);
  unsigned (*transpose_matrix)(unsigned word);
  void (*start_product)(const Product& product);
  void (*close_product_group)();
  void (*await_products)(int pending_groups);
};

/// The barriers of sm_90, and the copies that arrive at them.
struct Barriers {
  void (*initialise)(void* barrier, int arrivals);
  void (*arrive)(void* barrier, int expected_bytes);
  void (*arrive_in_block)(void* barrier, unsigned block);
  void (*await_phase)(void* barrier, unsigned parity);
  void (*load_box)(void* to, const void* map, const int* coordinates, void* barrier);
  void (*load_box_to_pair)(void* to, const void* map, const int* coordinates, void* barrier);
  void (*store_box)(const void* from, const void* map, const int* coordinates);
  void (*await_stores_read)();
  void (*load_bytes)(void* to, const void* from, int bytes, void* barrier);
  void (*meet_threads)(int id, int threads, bool waits);
  void (*await_value)(const int* counter, int value);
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

  const TensorCores* tensor_cores;
  const Barriers* barriers;
  unsigned long long (*clock_ns)();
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

// The host passes these parameters to the rotary kernels, and both compile this file.
#pragma once

#include "common/index_params.hpp"

namespace kiln {

enum : int {
  rope_threads = 128,
  rope_heads_per_thread = 2,
};

/// Holds a tensor's strides, in elements.
struct RopeStrides {
  long long position;  ///< from token to token, if packed
  long long batch;
  long long head;
  long long feature;
};

struct RopeTables {
  const void* first;  ///< angles, or cosines
  const void* sines;
  long long first_stride;
  long long sines_stride;
};

struct RopeParams {
  const void* x;
  void* y;
  RopeTables tables;
  Indices ids;         ///< optional
  const int* offsets;  ///< if packed
  int* status;
  RopeStrides x_strides;
  RopeStrides y_strides;
  long long tokens;
  long long batch;  ///< if packed, the number of sequences
  long long positions;
  int heads;
  int head_groups;
};

struct RopeHeads {
  void* data;
  RopeStrides strides;
};

/// Numbers the tensors of `rope_and_cache`.
enum : int { cached_k, cached_v, cached_q, cached_parts };

struct RopeCacheParams {
  RopeHeads from[cached_parts];  // NOLINT(modernize-avoid-c-arrays): NVRTC has no standard library
  RopeHeads to[cached_parts];    // NOLINT(modernize-avoid-c-arrays)
  RopeTables tables;
  Indices ids;
  const int* page_table;  ///< optional
  int* status;
  long long tokens;
  long long sample_tokens;
  long long positions;  ///< that both the tables and the cache have
  long long pages;
  long long page_rows;
  long long page_table_stride;
  int query_heads;
  int key_heads;
};

}  // namespace kiln

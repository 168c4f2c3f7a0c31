#pragma once

#include "common/index_params.hpp"
#include "common/types.cuh"

namespace kiln {

__device__ inline i64 load_index(const Indices& indices, i64 at) {
  return indices.is_wide ? static_cast<const i64*>(indices.data)[at]
                         : static_cast<const int*>(indices.data)[at];
}

/// Returns an index if it is from 0 to below `bound`, and else -1.
__device__ inline i64 load_index_below(const Indices& indices, i64 at, i64 bound) {
  const i64 index = load_index(indices, at);
  return index >= 0 && index < bound ? index : -1;
}

__device__ inline void store_index(const Indices& indices, i64 at, int value) {
  if (indices.is_wide) {
    static_cast<i64*>(indices.data)[at] = value;
  } else {
    static_cast<int*>(indices.data)[at] = value;
  }
}

}  // namespace kiln

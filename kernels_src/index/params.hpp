// What the host passes to the kernels of the indexed multiply. Both sides compile this file.
#pragma once

#include "common/tile_params.hpp"

namespace kiln {

/// A matrix that is null reads as zeros, or is not written.
struct IndexParams {
  Tiling tiling;
  Strided<const void> a;
  Strided<const void> b;
  Strided<const void> dy;
  Strided<const void> dda;
  Strided<const void> ddb;
  const long long* index;
  Strided<void> y;  ///< or ddy
  Strided<void> da;
  Strided<void> db;
  int* status;
  float* sums;  ///< da in f32, with dense rows
  long long sources;
  long long cols;
};

}  // namespace kiln

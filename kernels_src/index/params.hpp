// The host passes these parameters to the kernels of the indexed multiply, and both compile this file.
#pragma once

#include "common/status.hpp"
#include "common/tile_params.hpp"

namespace kiln {

enum : int {
  flat_threads = 128,
  window_threads = 512,
  resident_windows = 2,  ///< on each multiprocessor
  most_window_rows = 4096,
};

/// Returns how many packs each thread takes.
constexpr int flat_slots(int pack_size) {
  return pack_size == 1 ? 4 : 2;
}

/// Describes the rows that a kernel walks.
struct FlatRows {
  long long elements;
  long long cols;
  unsigned long long inverse_cols;  ///< (2^64 - 1) / cols
};

/// Says how the kernel that sorts shares out the rows.
struct IndexWindows {
  long long rows;
  int window_rows;  ///< of one block
  int team_rows;
  int lanes;  ///< the threads of a team, each of which has one pack of a strip of columns
};

/// A matrix that is null reads as zeros, or is not written.
struct IndexParams {
  FlatRows walked;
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
  unsigned stand_in = 0;                    ///< each word of the row that a bad index reads
  int status_bits = status_bit::bad_index;  ///< What a bad index sets in `status`.
};

}  // namespace kiln

// How a matrix is cut into tiles. Both sides compile this file.
#pragma once

namespace kiln {

enum : int {
  most_tile_threads = 256,
  tile_unroll = 4,  ///< the rows that a thread loads in one round
};

/// There are one or more slabs of rows by places, where a place is a pack of columns. A block has `width`
/// threads across the places, and `depth` down the rows.
struct Tiling {
  long long rows;
  long long places;
  long long block_step;  ///< rows from one block's first to the next one's
  long long block_span;  ///< and to its own end
  long long round_step;  ///< from one of its rounds to the next
  unsigned row_blocks;
  unsigned place_blocks;
  unsigned width;
  unsigned depth;
};

/// A matrix with dense rows, or a batch of them.
template <class Void>
struct Strided {
  Void* data;
  long long stride;
  long long batch_stride;

  [[nodiscard]] constexpr long long at(long long matrix, long long row, long long column) const {
    return matrix * batch_stride + row * stride + column;
  }
};

}  // namespace kiln

// How a matrix is cut into tiles. Both sides compile this file.
#pragma once

namespace kiln {

enum : int { most_tile_threads = 256 };

/// There are one or more slabs of rows by places, where a place is a pack of columns. A block has `width`
/// threads across the places, and `depth` down the rows.
struct Tiling {
  long long rows;
  long long places;
  long long rows_per_block;
  unsigned row_blocks;
  unsigned place_blocks;
  unsigned width;
  unsigned depth;
};

}  // namespace kiln

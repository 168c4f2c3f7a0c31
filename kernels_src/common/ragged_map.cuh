// TMA loads tiles of rows through a map from `make_ragged_tensor_map`. Each load says how many of its rows
// exist, and the others arrive as zeros. They might otherwise be the next sequence's or hold anything, and a
// weight of 0 does not hide a NaN.
#pragma once

#include "common/ptx_pipeline.cuh"
#include "common/shared_tile.cuh"

namespace kiln {

/// Starts to load a tile, whose `sizeof` bytes then arrive at `barrier`. The tile starts `offset` elements
/// into the tensor, whose rows have this `stride`. From there on, `rows_left` rows exist, which is at
/// least 1.
template <int Rows, int Cols>
__device__ inline void load_tile(SharedTile<Rows, Cols>& tile, const ptx::TensorMap& map, i64 offset,
                                 i64 stride, int rows_left, ptx::Barrier& barrier) {
  const int missing = max(Rows - rows_left, 0);
  const u64 bytes = 2 * (offset - missing * stride);
  const auto low = static_cast<int>(bytes / 16 % (1 << 30));
  const auto high = static_cast<int>(bytes >> 34);
#pragma unroll
  for (int panel = 0; panel < tile.panels; ++panel) {
    ptx::load_box(tile.bytes[panel], map, {panel * panel_cols, missing, low, high}, barrier);
  }
}

}  // namespace kiln

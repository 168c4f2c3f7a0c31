// A tile of 16-bit elements lies in shared memory as panels of 64 columns. Within each row of a panel, the
// eight chunks of 16 bytes are permuted by the row's number. That is TMA's 128-byte swizzle, which `wgmma`
// reads too, and it spreads any 8 x 8 matrix over all banks.
#pragma once

#include "common/fragments.cuh"

namespace kiln {

enum : int {
  panel_cols = 64,
  panel_row_bytes = 128,
  chunk_cols = 8,
  chunk_bytes = 16,
  row_threads = panel_cols / chunk_cols
};

/// Describes an operand of a product that lies in a tile of `Rows` rows. The product sums along the tile's
/// rows, or down its columns if `Transposed`. The operand starts at `first` on the other axis, a multiple
/// of 16.
template <int Rows, bool Transposed>
struct TileView {
  enum : bool { is_transposed = Transposed };

  unsigned address;
  int first;
};

/// Says where a row of a tile comes from. One that does not exist is filled with zeros.
template <class T>
struct SourceRow {
  const T* data;
  bool exists;
};

template <int Rows, int Cols>
struct __align__(1024) SharedTile {
  enum : int { panels = (Cols + panel_cols - 1) / panel_cols };

  char bytes[panels][Rows][panel_row_bytes];

  __device__ char* data() { return bytes[0][0]; }
  __device__ TileView<Rows, false> rows_from(int row) const { return {ptx::shared_address(this), row}; }
  __device__ TileView<Rows, true> cols_from(int col) const { return {ptx::shared_address(this), col}; }

  /// Starts to fill the tile with rows of `Length` elements, and zeros after them. The block's `Threads`
  /// threads all call it, and eight of them share a row. If `Length` is a multiple of 8, rows must be aligned
  /// to 16 bytes.
  ///
  /// `source(first_row, ahead)` gives the row that is the sum of the two. The first is the same in all calls
  /// of a thread and the second is a constant, so that little of an address has to be worked out anew.
  template <int Length, int Threads, class Source>
  __device__ void fill(Source source) {
    constexpr int pass_rows = Threads / row_threads;
    const int chunk = static_cast<int>(threadIdx.x % row_threads);
    const int first_row = static_cast<int>(threadIdx.x % Threads / row_threads);
#pragma unroll
    for (int ahead = 0; ahead < Rows; ahead += pass_rows) {
      const int row = first_row + ahead;
      if (Rows % pass_rows != 0 && row >= Rows) {
        break;
      }

      const auto from = source(first_row, ahead);
#pragma unroll
      for (int panel = 0; panel < panels; ++panel) {
        const int col = panel * panel_cols + chunk * chunk_cols;
        void* const to = &bytes[panel][row][(chunk ^ (first_row + ahead % 8) % 8) * chunk_bytes];
        if constexpr (Length % chunk_cols == 0) {
          ptx::copy_or_zero(to, from.data + col, from.exists && col < Length);
        } else {
          gather_chunk(to, from.data + col, from.exists ? Length - col : 0);
        }
      }
    }
  }

  /// Writes a warp's 16 rows. `first_row` is a multiple of 8, and `first_col` a multiple of `Width`, which is
  /// a power of two.
  template <int Width>
  __device__ void store(int first_row, int first_col, const Operand<Width>& operand) {
    const int swizzle = (fragment_row(0) * chunk_bytes + 2 * fragment_col()) ^ (first_col & 63) * 2;
#pragma unroll
    for (int i = 0; i < Width / 4; ++i) {
      const int chunk = i / 2;
      char* const row = bytes[(first_col >> 6) + chunk / 8][first_row + fragment_row(i % 2)];
      *reinterpret_cast<unsigned*>(row + (chunk % 8 * chunk_bytes ^ swizzle)) = operand.steps[i / 4][i % 4];
    }
  }

 private:
  /// Copies `count` unaligned elements, but at most a chunk, and fills the chunk up with zeros.
  template <class T>
  static __device__ __noinline__ void gather_chunk(void* to, const T* from, int count) {
    Words<4> chunk{};
#pragma unroll
    for (int i = 0; i < chunk_cols; ++i) {
      chunk.values[i / 2] |= (i < count ? from[i].bits : 0U) << i % 2 * 16;
    }
    *static_cast<Words<4>*>(to) = chunk;
  }
};

}  // namespace kiln

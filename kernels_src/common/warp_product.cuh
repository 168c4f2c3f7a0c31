// These are the matrix products of one warp, by `mma.sync`. A warp may have several fragments of 16 rows, one
// below the other, which then share each load of the right operand.
#pragma once

#include "common/ptx_matrix.cuh"
#include "common/shared_tile.cuh"

namespace kiln {

enum class Side : bool { left, right };

/// Loads the 16 x 16 `block` of an operand for one `step` of the sum. The words of a right operand serve two
/// products of 8 columns.
template <Side Place, int Rows, bool Transposed>
__device__ inline void load_block(unsigned* words, TileView<Rows, Transposed> view, int block, int step) {
  const int row = Transposed ? 16 * step : view.first + 16 * block;
  const int col = Transposed ? view.first + 16 * block : 16 * step;

  // The four matrices are wanted down the columns of the stored block, or else along its rows.
  constexpr bool goes_down = (Place == Side::left) != Transposed;
  const int lane = lane_index();
  const int lane_row = goes_down ? lane % 16 : lane % 8 + lane / 16 * 8;
  const int lane_chunk = goes_down ? lane / 16 : lane / 8 % 2;
  const int lane_offset = lane_row * panel_row_bytes + (lane_chunk ^ lane % 8) * chunk_bytes;
  const int offset = ((col >> 6) * Rows + row) * panel_row_bytes + (lane_offset ^ (col & 63) * 2);
  ptx::load_matrices<Transposed>(words, view.address + offset);
}

template <Side Place, int Depth, int Count>
__device__ inline void load_block(unsigned* words, const Operand<Depth> (&operands)[Count], int block,
                                  int step) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    words[i] = operands[block].steps[step][i];
  }
}

/// Loads 16 rows as a left operand, for a warp that uses them again and again.
template <int Depth, class View>
__device__ inline Operand<Depth> load_operand(View view) {
  Operand<Depth> operand;
#pragma unroll
  for (int step = 0; step < Depth / 16; ++step) {
    load_block<Side::left>(operand.steps[step], view, 0, step);
  }
  return operand;
}

/// Adds `left` times `right` to `sums`, summing over `Depth` elements. `right` is a view of a tile, and
/// `left` is a view or an operand for each fragment.
template <class T, int Depth, int Cols, int Fragments, class Left, class Right>
__device__ inline void warp_multiply(Sums<Cols> (&sums)[Fragments], const Left& left, Right right) {
#pragma unroll
  for (int step = 0; step < Depth / 16; ++step) {
    unsigned a[Fragments][4];
#pragma unroll
    for (int fragment = 0; fragment < Fragments; ++fragment) {
      load_block<Side::left>(a[fragment], left, fragment, step);
    }

#pragma unroll
    for (int block = 0; block < Cols / 16; ++block) {
      unsigned b[4];
      load_block<Side::right>(b, right, block, step);
#pragma unroll
      for (int fragment = 0; fragment < Fragments; ++fragment) {
        float* const values = sums[fragment].values + 8 * block;
        ptx::multiply_tiles<IsBf16<T>::value>(values, a[fragment], b);
        ptx::multiply_tiles<IsBf16<T>::value>(values + 4, a[fragment], b + 2);
      }
    }
  }
}

}  // namespace kiln

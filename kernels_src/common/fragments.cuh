// A warp holds 16 rows of a matrix in registers, laid out as tensor cores take and give them. A thread has
// parts of two rows, `lane / 4` and the one 8 below, which are called its halves. In each 8 columns it has
// the two from `lane % 4 * 2`. So the four lanes of a quad hold a whole row.
#pragma once

#include "common/pack.cuh"
#include "common/row_params.hpp"

namespace kiln {

enum : int { fragment_rows = 16 };

__device__ inline int lane_index() {
  return static_cast<int>(threadIdx.x % warp_size);
}

/// Returns the warp's index in its block, in a way that shows the compiler that all lanes have the same.
__device__ inline int warp_index() {
  return __shfl_sync(~0U, static_cast<int>(threadIdx.x / warp_size), 0);
}

/// Returns the row of this thread's upper or lower `half`.
__device__ inline int fragment_row(int half) {
  return lane_index() / 4 + 8 * half;
}

/// Returns the first column that this thread holds.
__device__ inline int fragment_col() {
  return lane_index() % 4 * 2;
}

/// Holds 16-bit elements, two to a word. Each step of 16 columns is the left operand of one product.
template <int Cols>
struct Operand {
  enum : bool { is_transposed = false };

  unsigned steps[Cols / 16][4];
};

/// Holds the f32 sums of a product.
template <int Cols>
struct Sums {
  float values[Cols / 2];

  /// Calls `visit(value, half, col)` for each of this thread's sums. `col` counts from `fragment_col()`.
  template <class Visit>
  __device__ void for_each(Visit visit) {
#pragma unroll
    for (int i = 0; i < Cols / 2; ++i) {
      visit(values[i], i / 2 % 2, i / 4 * 8 + i % 2);
    }
  }

  __device__ void scale_rows(const Floats<2>& factors) {
    for_each([&](float& value, int half, int) { value *= factors.values[half]; });
  }

  template <class T>
  __device__ Operand<Cols> rounded() const {
    Operand<Cols> operand;
#pragma unroll
    for (int i = 0; i < Cols / 4; ++i) {
      operand.steps[i / 4][i % 4] = Word<T>::make(values + 2 * i);
    }
    return operand;
  }
};

/// Transposes a 4 x 4 matrix of words, of which each lane of a quad has one row.
__device__ inline void transpose_in_quad(unsigned (&words)[4]) {
#pragma unroll
  for (int distance = 1; distance <= 2; distance *= 2) {
    const bool is_upper = (lane_index() & distance) != 0;
#pragma unroll
    for (int pair = 0; pair < 2; ++pair) {
      const int first = pair * (3 - distance);
      unsigned& low = words[first];
      unsigned& high = words[first + distance];
      const unsigned received = __shfl_xor_sync(~0U, is_upper ? low : high, distance);
      low = is_upper ? received : low;
      high = is_upper ? high : received;
    }
  }
}

/// Stores eight elements of a `row` from `col` on, as far as its `cols` reach.
template <bool Aligned, class T>
__device__ inline void store_eight(const Pack<T, 8>& pack, T* row, int col, int cols) {
  if constexpr (Aligned) {
    if (col < cols) {
      pack.store(row + col);
    }
  } else {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (col + i < cols) {
        row[col + i].bits = static_cast<unsigned short>(pack.words[i / 2] >> i % 2 * 16);
      }
    }
  }
}

/// Stores the first `rows` rows and `cols` columns. If `Aligned`, rows start at multiples of 16 bytes and
/// `cols` is a multiple of 8. A quad first exchanges its words, so that each lane stores 16 bytes.
template <bool Aligned, class T, int Cols>
__device__ inline void store_rows(const Operand<Cols>& operand, T* first_row, i64 stride, int rows,
                                  int cols) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    T* const row = first_row + fragment_row(half) * stride;
    const int row_cols = fragment_row(half) < rows ? cols : 0;
#pragma unroll
    for (int first_col = 0; first_col < Cols; first_col += 32) {
      Pack<T, 8> pack{};
#pragma unroll
      for (int i = 0; i < 4 && first_col + 8 * i < Cols; ++i) {
        pack.words[i] = operand.steps[first_col / 16 + i / 2][i % 2 * 2 + half];
      }
      transpose_in_quad(pack.words);

      store_eight<Aligned>(pack, row, first_col + 4 * fragment_col(), row_cols);
    }
  }
}

}  // namespace kiln

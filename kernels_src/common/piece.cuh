#pragma once

#include "common/pack.cuh"

namespace kiln {

/// N neighbouring columns that one thread owns: a pack, or a single element. If `Aligned`, they are aligned
/// in every row that they are used with; otherwise only in the output row.
template <int N, bool Aligned>
struct Piece {
  i64 slot;    ///< which of the thread's packs, or of its edge elements, this is
  i64 first;   ///< the column of the thread's first
  i64 offset;  ///< columns from there: a constant, which ends up in the instruction

  __device__ i64 column() const { return first + offset; }

  template <class T>
  __device__ T* within(T* row) const {
    return row + first + offset;
  }

  /// These columns of any row. The default suits a vector that all rows share, such as a weight.
  template <Access How = Access::constant, class T>
  __device__ Floats<N> load(const T* row) const {
    if constexpr (N == 1) {
      return {to_float(*within(row))};
    } else if constexpr (Aligned) {
      return Pack<T, N>::template load<How>(within(row)).to_floats();
    } else {
      return Pack<T, N>::template load_skewed<How>(within(row), Pack<T, N>::misalignment(row + first))
          .to_floats();
    }
  }

  /// Writes these columns of the output row.
  template <class T>
  __device__ void store(T* output, const Floats<N>& floats) const {
    if constexpr (N == 1) {
      *within(output) = from_float<T>(floats.values[0]);
    } else {
      Pack<T, N>::store(within(output), floats);
    }
  }

  /// Writes these columns of a second output, which is slow where that is aligned unlike the first.
  template <class T>
  __device__ void store_anywhere(T* row, const Floats<N>& floats) const {
    if constexpr (!Aligned) {
      if (Pack<T, N>::misalignment(row + first) != 0) {
#pragma unroll
        for (int i = 0; i < N; ++i) {
          within(row)[i] = from_float<T>(floats.values[i]);
        }
        return;
      }
    }
    store(row, floats);
  }

  /// Asks for these columns of a row to be brought into the L2 cache.
  template <class T>
  __device__ void prefetch(const T* row) const {
    ptx::prefetch_to_l2(within(row));
  }

  /// Which of these columns is `target`: from 0 to N - 1, or else below 0 or from N on.
  __device__ int place_of(i64 target) const {
    const i64 place = target - column();
    return static_cast<int>(max(-1LL, min(place, static_cast<i64>(N))));
  }

  __device__ static Floats<N> zeros() { return {}; }
};

}  // namespace kiln

// Causality, windows and lengths together leave a diagonal band of the scores visible.
#pragma once

#include "attention/params.hpp"
#include "common/fragments.cuh"
#include "common/log_sum_exp.cuh"

namespace kiln {

/// An interval has the numbers from `begin` up to `end`. It is empty if `end` is not above `begin`.
struct Interval {
  int begin;
  int end;

  [[nodiscard]] __device__ bool is_empty() const { return end <= begin; }

  /// Returns the tiles of `Size` that the interval touches.
  template <int Size>
  [[nodiscard]] __device__ Interval tiles() const {
    return is_empty() ? Interval{0, 0} : Interval{begin / Size, (end + Size - 1) / Size};
  }
};

/// Hides all scores but those of the columns that each half of the rows has `seen`.
template <int Cols>
__device__ inline void hide_all_but(Sums<Cols>& scores, int first_col, const Interval (&seen)[2]) {
  const int own_col = first_col + fragment_col();
  const Interval own[2] = {{seen[0].begin - own_col, seen[0].end - own_col},
                           {seen[1].begin - own_col, seen[1].end - own_col}};
  scores.for_each([&](float& score, int half, int col) {
    score = col >= own[half].begin && col < own[half].end ? score : minus_infinity();
  });
}

/// Row i of a matrix sees the columns from `i + low` to `i + high`.
struct Band {
  int rows;
  int cols;
  int low;
  int high;

  /// Returns the band whose rows are a sequence's queries. The last of them belongs to key `keys - 1`.
  static __device__ Band of(const SequenceParams& batch, const Sequence& sequence, int keys) {
    const int diagonal = keys - sequence.queries;
    return {sequence.queries, sequence.visible_keys, diagonal - batch.window_left,
            diagonal + batch.window_right};
  }

  static __device__ Band of(const SequenceParams& batch, const Sequence& sequence) {
    return of(batch, sequence, sequence.keys);
  }

  [[nodiscard]] __device__ Band transposed() const { return {cols, rows, -high, -low}; }

  /// Returns the columns that any of `count` rows from `first_row` on sees.
  [[nodiscard]] __device__ Interval seen_by(int first_row, int count) const {
    const int end_row = min(first_row + count, rows);
    return {max(first_row + low, 0), first_row < rows ? min(end_row + high, cols) : 0};
  }

  /// Hides what lies outside the band in a warp's scores. Most tiles lie wholly within it.
  template <int Cols>
  __device__ void hide_outside(Sums<Cols>& scores, int first_row, int first_col) const {
    const bool is_within = first_col >= first_row + fragment_rows - 1 + low &&
                           first_col + Cols <= min(first_row + high + 1, cols) &&
                           first_row + fragment_rows <= rows;
    if (!is_within) {
      // The compiler would otherwise work out the intervals ahead of the loop, and keep them in registers.
      const auto row = static_cast<int>(ptx::opaque(first_row)) + fragment_row(0);
      hide_all_but(scores, first_col, {seen_by(row, 1), seen_by(row + 8, 1)});
    }
  }
};

}  // namespace kiln

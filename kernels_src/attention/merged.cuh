// Decoding splits the keys, first among a block's warps and then among blocks. These functions merge what the
// splits have found for a row, in a fixed order. A warp merges one row, and its lanes share out the columns.
#pragma once

#include "attention/variant.cuh"
#include "attention/work.cuh"
#include "common/online_softmax.cuh"

namespace kiln {

/// Holds a lane's columns of a row's weighted values, for some of the splits.
template <int Cols>
struct Merged {
  Floats<Cols> sums;
  SplitTotal total;

  /// Merges some `parts`. One without weights may have anything for its sums.
  template <int Count>
  static __device__ Merged of(const Merged (&parts)[Count], float rate) {
    Merged all{{}, {minus_infinity(), 0}};
    bool is_bad = false;
#pragma unroll
    for (const Merged& part : parts) {
      all.total.reference = fmaxf(all.total.reference, part.total.reference);
      is_bad = is_bad || part.total.sum < 0;
    }

#pragma unroll
    for (const Merged& part : parts) {
      if (!is_bad && part.total.sum != 0) {
        const float factor = fast_exp(part.total.reference - all.total.reference, rate);
        all.total.sum = fmaf(part.total.sum, factor, all.total.sum);
        all.sums = part.sums.multiply_add(Floats<Cols>::all(factor), all.sums);
      }
    }
    all.total.sum = is_bad ? -1 : all.total.sum;
    return all;
  }
};

/// Merges the parts from `first` up to `end`, `step` apart, which `load(i)` gives. It loads many at a time.
template <int Cols, class Load>
__device__ inline Merged<Cols> merge(int first, int end, int step, float rate, Load load) {
  const Merged<Cols> nothing{{}, {minus_infinity(), 0}};
  Merged<Cols> parts[1 + splits_per_warp] = {nothing};
#pragma unroll 1
  for (; first < end; first += splits_per_warp * step) {
#pragma unroll
    for (int i = 0; i < splits_per_warp; ++i) {
      parts[1 + i] = first + i * step < end ? load(first + i * step) : nothing;
    }
    parts[0] = Merged<Cols>::of(parts, rate);
  }
  return parts[0];
}

template <class Variant>
constexpr __device__ int lane_cols() {
  return Variant::width > 128 ? 8 : 4;
}

/// Loads this lane's part of what a split has left. Lanes past the width repeat the last columns.
template <class Variant>
__device__ inline Merged<lane_cols<Variant>()> load_split(const float* sums, const SplitTotal& total) {
  constexpr int cols = lane_cols<Variant>();
  return {Pack<float, cols>::load(sums + min(lane_index() * cols, Variant::width - cols)).to_floats(), total};
}

/// Stores a row of the output that all splits have been merged into, and its statistics.
template <class Variant, int Cols>
__device__ inline void store_merged(const AttentionParams& params, const Merged<Cols>& row, int sample,
                                    int head, int query) {
  using T = typename Variant::Element;
  const float sum = row.total.sum;
  const float factor = sum < 0 ? skipped_or_nan(params.batch.status) : reciprocal_of_sum(sum);
  T* const o = row_of<T>(params.o, sample, head, query);
#pragma unroll
  for (int i = 0; i < Cols; ++i) {
    if (const int col = lane_index() * Cols + i; col < Variant::head_size) {
      o[col] = from_float<T>(row.sums.values[i] * factor);
    }
  }
  if (params.statistics.data != nullptr && lane_index() == 0) {
    store_statistics(row_of<float>(params.statistics, sample, head, query), row.total.reference,
                     sum < 0 ? 0 : sum, params.rate);
  }
}

}  // namespace kiln

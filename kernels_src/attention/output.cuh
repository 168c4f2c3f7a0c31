// Both forward kernels end an item of work in the same way.
#pragma once

#include "attention/work.cuh"
#include "common/online_softmax.cuh"

namespace kiln {

/// Divides a warp's sums of weighted values by the sums of the weights, and stores them and their statistics.
template <class Variant>
__device__ inline void store_output(const AttentionParams& params, const Work& work, int first_row,
                                    const OnlineSoftmax& softmax, Sums<Variant::width>& sums) {
  using T = typename Variant::Element;
  const float factor = work.factor(params.batch) * (Variant::drops ? params.dropout.kept_scale : 1);
  const Floats<2> totals{softmax.sum(0), softmax.sum(1)};
  sums.scale_rows(totals.map([&](float total, int) { return reciprocal_of_sum(total) * factor; }));
  const RowsOf<T> o = query_rows<T>(params.o, work.sequence, work.head).from(first_row);
  store_rows<Variant::is_aligned>(sums.template rounded<T>(), o.data, o.stride, o.count, Variant::head_size);

  // Two lanes of each quad store the statistics of its two rows.
  const bool is_lower = lane_index() % 2 != 0;
  const int row = fragment_row(is_lower ? 1 : 0);
  if (params.statistics.data != nullptr && lane_index() % 4 < 2 && row < o.count) {
    store_statistics(
        query_rows<float>(params.statistics, work.sequence, work.head).from(first_row + row).data,
        is_lower ? softmax.reference(1) : softmax.reference(0),
        is_lower ? totals.values[1] : totals.values[0], params.rate);
  }
}

}  // namespace kiln

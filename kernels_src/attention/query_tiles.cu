// These kernels run before and after the backward pass, with a block for each tile of queries of each head.
// The first fills the tile's slot in scratch memory, and the second rounds its sums into dq.
#include "attention/gradients.cuh"
#include "common/reduce.cuh"

namespace kiln {

/// Returns this lane's part of the dot product of two rows, which eight lanes share.
template <class Variant, class T>
__device__ inline float partial_dot(SourceRow<T> left, SourceRow<T> right) {
  constexpr int size = Variant::is_aligned ? chunk_cols : 1;
  float total = 0;
#pragma unroll
  for (int first = 0; first < Variant::head_size; first += 8 * size) {
    if (const int col = first + lane_index() % 8 * size; left.exists && col < Variant::head_size) {
      total = Pack<T, size>::load(left.data + col)
                  .to_floats()
                  .dot(Pack<T, size>::load(right.data + col).to_floats(), total);
    }
  }
  return total;
}

template <class Variant, int Queries>
__global__ void __launch_bounds__(query_tile_threads)
    prepare_query_tiles(const __grid_constant__ AttentionBackwardParams params) {
  ptx::await_previous_kernel();
  using T = typename Variant::Element;
  const AttentionParams& forward = params.forward;
  const Work work = find_work(forward.batch, params.query_order, blockIdx.x);
  if (!work.exists()) {
    return;
  }

  const int thread = static_cast<int>(threadIdx.x);
  const int first_query = work.rank * Queries;
  const Slot<Variant, Queries> slot(params, work.sequence, work.head, work.rank);
  const RowsOf<T> o = query_rows<T>(forward.o, work.sequence, work.head).from(first_query);
  const RowsOf<T> d_o = query_rows<T>(params.d_o, work.sequence, work.head).from(first_query);

  // All loads come before the first store, which might otherwise change what they read.
  constexpr int pass_rows = query_tile_threads / 8;
  const auto row_in = [&](int pass) { return pass * pass_rows + thread / 8; };
  const auto dots = Floats<Queries / pass_rows>().map(
      [&](float, int pass) { return partial_dot<Variant>(o(row_in(pass)), d_o(row_in(pass))); });
  const SourceRow<float> statistics =
      query_rows<float>(forward.statistics, work.sequence, work.head).from(first_query)(thread);
  const bool has_row = statistics.exists && thread < Queries;
  const float shift = has_row ? statistics.data[0] : 0;
  const float log_sum = has_row ? statistics.data[1] : minus_infinity();

  // The kernels leave dropout's factor for the end, so delta is divided by it here.
  RowTerms<Queries>& terms = *slot.terms();
  const auto deltas = lane_reduce<8, Sum<Queries / pass_rows>>(dots) * forward.dropout.kept_share;
#pragma unroll
  for (int pass = 0; pass < Queries / pass_rows; ++pass) {
    if (thread % 8 == 0) {
      terms.deltas[row_in(pass)] = deltas.values[pass];
    }
  }

  // A row that sees nothing gets probabilities of 0.
  if (thread < Queries) {
    terms.offsets[thread] = log_sum == minus_infinity() ? log_sum : -log_sum * log2_of_e();
    slot.shifts()[thread] = shift;
  }
  const int has_shifts = __syncthreads_or(shift != 0 ? 1 : 0);
  if (thread == 0) {
    terms.has_shifts = has_shifts;
    terms.turns[0] = terms.turns[1] = terms.padding = 0;
  }

#pragma unroll
  for (int i = 0; i < Variant::slices * slice_sums<Variant, Queries>(); i += 4 * query_tile_threads) {
    Pack<float, 4>().store(slot.sums(0) + i + 4 * thread);
  }
}

/// Loads this lane's four sums of one fragment.
__device__ inline Floats<4> load_sums(const float* sums, bool has_vector_adds) {
  return has_vector_adds ? Pack<float, 4>::load(sums + first_of_lane()).to_floats()
                         : Floats<4>().map([&](float, int i) { return sums[i * warp_size + lane_index()]; });
}

template <class Variant, int Queries>
__global__ void __launch_bounds__(query_tile_threads)
    finish_query_tiles(const __grid_constant__ AttentionBackwardParams params) {
  ptx::await_previous_kernel();
  using T = typename Variant::Element;
  const AttentionParams& forward = params.forward;
  const Work work = find_work(forward.batch, params.query_order, blockIdx.x);
  if (!work.exists()) {
    return;
  }

  const float* const sums = Slot<Variant, Queries>(params, work.sequence, work.head, work.rank).sums(0);
  const float factor = gradient_factor(forward, work) * forward.scale;
  constexpr int warps = query_tile_threads / warp_size;
#pragma unroll 1
  for (int row = warp_index() * fragment_rows; row < Queries; row += warps * fragment_rows) {
    Floats<4> loaded[Variant::width / 16][2];
#pragma unroll
    for (int i = 0; i < Variant::width / 8; ++i) {
      loaded[i / 2][i % 2] =
          load_sums(sums + sums_index<Queries>(i / 2 * 16, row + i % 2 * 8), params.has_vector_adds != 0);
    }

    Operand<Variant::width> rounded;
#pragma unroll
    for (int i = 0; i < Variant::width / 4; ++i) {
      const Floats<4> scaled = loaded[i / 4][i % 2] * factor;
      rounded.steps[i / 4][i % 4] = ptx::transpose_matrix(Word<T>::make(scaled.values + (i & 2)));
    }
    const RowsOf<T> dq = query_rows<T>(params.dq, work.sequence, work.head).from(work.rank * Queries + row);
    store_rows<Variant::is_aligned>(rounded, dq.data, dq.stride, dq.count, Variant::head_size);
  }
}

}  // namespace kiln

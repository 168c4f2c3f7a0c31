// This kernel computes the gradients of layer norm and RMS norm (norm/gradients.cuh) for many short rows that
// are no whole number of packs.
//
// A block moves one run of rows after another through shared memory. There a thread first takes a column, for
// dweight and dbias, and then a row, for its dx. `norm_backward_total` adds up the blocks' sums.
#include "common/row.cuh"
#include "common/staged_rows.cuh"
#include "norm/gradient_row.cuh"

namespace kiln {

/// Returns the parameters with one row in place of each matrix, where dx overwrites dy.
__device__ inline NormBackwardParams with_rows(NormBackwardParams params, void* dy, const void* saved) {
  params.dy = params.dx = dy;
  params.saved = saved;
  params.dy_stride = params.dx_stride = params.saved_stride = 0;
  return params;
}

/// `formula` is the row's recentred one, and `is_centred` says whether it was so already.
template <i64 Cols, class Layout, class Formula>
__device__ inline void store_staged_dx(const NormBackwardParams& own, i64 index, const Formula& formula,
                                       bool is_centred) {
  auto* const dx = static_cast<typename Formula::Dx*>(own.dx);
  const ThreadColumns<Layout> columns(Cols, dx);
  const GradientRow<Formula> row(own, index);
  SharedMemory unused;
  const Row<typename Formula::Dy, Layout, RowAlignment::same> dy(row.dy, columns, unused);
  const Row<typename Formula::SavedType, Layout, RowAlignment::same> saved(row.saved, columns, unused);
  const auto terms = [&](auto chunk) { return row.terms(formula, chunk, dy[chunk], saved[chunk]); };

  Floats<2> sums{};
  columns.for_each([&](auto chunk) { sums = sums + terms(chunk).sums(); });
  const Floats<2> means = sums * (1.0F / Cols);
  if (unlikely(!is_centred || !formula.suits_f32(means))) {
    store_dx_in_f64<Cols, Layout>(formula, own, index);
  } else {
    columns.store(dx, [&](auto chunk) { return formula.dx(terms(chunk), means, chunk.zeros()); });
  }
}

/// All matrices have one type.
template <class Formula, bool WithDbias, i64 Cols, class Layout>
__global__ void __launch_bounds__(Layout::block_threads, norm_staged_blocks(Cols))
    norm_backward_staged(const NormBackwardParams params) {
  ptx::await_previous_kernel();
  using T = typename Formula::Dx;
  using Staged = StagedRows<T, Layout::block_threads>;
  constexpr int threads = Layout::block_threads;
  constexpr int groups = threads / Cols;  // Each has a thread for every column, and a share of the rows.

  struct __align__(16) Statistics {
    float mean;
    float r;
    float shift;
  };
  __shared__ Statistics statistics[threads];

  const int group = static_cast<int>(threadIdx.x / Cols);
  const EdgeChunk column{0, threadIdx.x % Cols, 0};
  Floats<2> totals{};
  for (i64 first = i64{blockIdx.x} * threads; first < params.rows; first += i64{gridDim.x} * threads) {
    SharedMemory shared;
    const Staged dy(shared, params.rows, Cols, first);
    const Staged saved(shared, params.rows, Cols, first);
    dy.request(static_cast<const T*>(params.dy), params.dy_stride);
    saved.request(static_cast<const T*>(params.saved), params.saved_stride);

    const NormBackwardParams own = with_rows(params, dy.own_row(), saved.own_row());
    const i64 index = dy.own_index();
    const auto rough = saved_formula<Formula>(params, min(index, params.rows - 1));
    Staged::await();
    const Formula formula = recentred<Cols, Layout>(rough, own, index);
    statistics[threadIdx.x] = {formula.mean, formula.r, formula.shift};
    __syncthreads();

    const int rows = group < groups ? static_cast<int>(min(params.rows - first, i64{threads})) : 0;
    Floats<2> sums{};
#pragma unroll 8
    for (int row = group; row < rows; row += groups) {
      const auto [mean, r, shift] = statistics[row];
      const auto terms = GradientRow<Formula>(with_rows(params, dy.row(row), saved.row(row)), 0)
                             .terms({mean, r, shift}, column);
      sums = sums + Floats<2>{(terms.dy * terms.n).sum(), terms.dy.sum()};
    }
    totals = totals + sums;
    __syncthreads();

    if (index < params.rows) {
      store_staged_dx<Cols, Layout>(own, index, formula, !rough.needs_recentring());
    }
    dy.store(static_cast<T*>(params.dx), params.dx_stride);
    __syncthreads();
  }

  __shared__ Floats<2> all[threads];
  all[threadIdx.x] = totals;
  __syncthreads();
  if (group == 0) {
    for (int other = 1; other < groups; ++other) {
      totals = totals + all[other * Cols + threadIdx.x];
    }
    float* const partial = params.partials + blockIdx.x * Cols + threadIdx.x;
    *partial = totals.values[0];
    if constexpr (WithDbias) {
      partial[params.partial_rows * Cols] = totals.values[1];
    }
  }
}

}  // namespace kiln

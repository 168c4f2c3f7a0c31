// This kernel computes the gradients of layer norm and RMS norm (norm/gradients.cuh) when there are few rows,
// or when dweight and dbias are not wanted.
//
// Blocks have one of two jobs. At `blockIdx.y` 0, a team holds a row and makes its dx, as in the forward
// pass. At 1, a block reads a few columns of all rows again, and adds up their dweight and dbias. So one
// launch does it all, where the time between two would be most of the cost.
#include "common/column_reduce.cuh"
#include "common/optional.cuh"
#include "common/reduce.cuh"
#include "common/row.cuh"
#include "norm/gradient_row.cuh"

namespace kiln {

template <class Formula, i64 Cols, class Layout>
__device__ inline void store_dx(const NormBackwardParams& params, i64 index) {
  using X = typename Formula::Dx;
  X* const dx = static_cast<X*>(params.dx) + index * params.dx_stride;
  const ThreadColumns<Layout> columns(Cols, dx);
  const GradientRow<Formula> row(params, index);
  const auto formula = saved_formula<Formula>(params, index);

  SharedMemory shared;
  const Row dy(row.dy, columns, shared);
  const Row saved(row.saved, columns, shared);
  const Optional<Formula::has_dsum, Row<X, Layout>> dsum(
      static_cast<const X*>(params.dsum) + index * params.dsum_stride, columns, shared);

  const auto terms = [&](auto chunk) { return row.terms(formula, chunk, dy[chunk], saved[chunk]); };
  Floats<2> sums{};
  columns.for_each([&](auto chunk) { sums = sums + terms(chunk).sums(); });
  const Floats<2> means = team_sum<Layout>(sums) * (1.0F / Cols);

  const bool is_fast = !formula.needs_recentring() && formula.suits_f32(means);
  if (is_fast) {
    columns.store(dx, [&](auto chunk) { return formula.dx(terms(chunk), means, dsum[chunk]); });
  }
  if (unlikely_after_fast_path(!is_fast)) {
    const i64 again = opaque_row(index);
    const auto exact = recentred<Cols, Layout>(saved_formula<Formula>(params, again), params, again);
    store_dx_in_f64<Cols, Layout>(exact, params, again);
  }
}

/// Computes dweight again for this block's columns, with rows recentred where they need it. Recentring reads
/// whole rows, so all of the block's threads go through the rows together.
template <class Formula, class G, i64 Cols, int Threads>
__device__ inline void correct_dweight(const NormBackwardParams& params, float before) {
  const unsigned width = Threads / params.depth;
  const i64 first_column = static_cast<i64>(blockIdx.x) * width;

  using WholeBlock = RowLayout<1, Threads, 1, 0, true, Split::never, Keep::nowhere>;
  const EdgeChunk own{0, first_column + threadIdx.x, 0};
  const bool has_column = threadIdx.x < width && own.column() < Cols;
  double total = 0;
#pragma unroll 1
  for (i64 index = 0; index < params.rows; ++index) {
    const auto formula = recentred<Cols, WholeBlock>(saved_formula<Formula>(params, index), params, index);
    if (has_column) {
      const auto terms = GradientRow<Formula>(params, index).terms(formula, own);
      total += widen(terms.dy) * widen(terms.n);
    }
  }
  if (has_column) {
    own.store(static_cast<G*>(params.dweight), narrow(nan_unless_finite(total) + before));
  }
}

/// G is the type of the parameters' gradients.
template <class Formula, class G, i64 Cols, class Layout>
__global__ void __launch_bounds__(Layout::block_threads)
    norm_backward_direct(const NormBackwardParams params) {
  ptx::await_previous_kernel();
  if (blockIdx.y == 0) {
    if (params.dx != nullptr && Layout::team(Cols) < params.rows) {
      store_dx<Formula, Cols, Layout>(params, Layout::team(Cols));
    }
    return;
  }

  bool needs_recentring = false;
  float dweight_before = 0;
  const auto term = [&](i64 index, i64 column) {
    const auto formula = saved_formula<Formula>(params, index);
    needs_recentring |= formula.needs_recentring();
    const auto terms = GradientRow<Formula>(params, index).terms(formula, EdgeChunk{0, column, 0});
    return Floats<2>{(terms.dy * terms.n).sum(), terms.dy.sum()};
  };
  reduce_columns<Layout::block_threads, Sum<2>>(
      params.rows, Cols, params.depth, term, [&](i64 column, const Floats<2>& sums) {
        dweight_before = gradient_before<G>(params, params.dweight, column);
        store_parameter_gradients<G>(params, column, sums);
      });

  if constexpr (Formula::has_mean) {
    if (unlikely(__syncthreads_or(static_cast<int>(needs_recentring)) != 0) && params.dweight != nullptr) {
      correct_dweight<Formula, G, Cols, Layout::block_threads>(params, dweight_before);
    }
  }
}

}  // namespace kiln

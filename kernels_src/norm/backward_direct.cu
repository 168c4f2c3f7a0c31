// The norms' gradients (norm/gradients.cuh) for few rows, or without those of the parameters.
//
// Blocks have one of two jobs. At `blockIdx.y` 0, a team holds a row and makes its dx, as in the forward
// pass. At 1, a block reads a few columns of all rows again, and adds up their dweight and dbias. So one
// launch does it all, where the time between two would be most of the cost.
#include "common/column_reduce.cuh"
#include "common/optional.cuh"
#include "common/reduce.cuh"
#include "common/row.cuh"
#include "norm/gradients.cuh"

namespace kiln {

/// One row of every tensor.
template <class Formula>
struct GradientRow {
  __device__ GradientRow(const NormBackwardParams& params, i64 row)
      : formula{Formula::has_mean ? params.mean[row] : 0.0F, params.rstd[row], params.eps},
        dy(static_cast<const typename Formula::Dy*>(params.dy) + row * params.dy_stride),
        saved(static_cast<const typename Formula::SavedType*>(params.saved) + row * params.saved_stride),
        weight(static_cast<const typename Formula::Parameter*>(params.weight)),
        bias(static_cast<const typename Formula::Parameter*>(params.bias)) {}

  template <class AnyPiece, class Values>
  __device__ auto terms(const AnyPiece& piece, const Values& dys, const Values& saveds) const {
    return formula.terms(dys, saveds, Formula::has_weight ? piece.load(weight) : piece.zeros(),
                         Formula::has_bias ? piece.load(bias) : piece.zeros());
  }

  Formula formula;
  const typename Formula::Dy* dy;
  const typename Formula::SavedType* saved;
  const typename Formula::Parameter* weight;
  const typename Formula::Parameter* bias;
};

template <class Formula, i64 Cols, class Layout>
__device__ inline void store_dx(const NormBackwardParams& params, i64 index) {
  using X = typename Formula::Dx;
  X* const dx = static_cast<X*>(params.dx) + index * params.dx_stride;
  const Share<Layout> share(Cols, dx);
  const GradientRow<Formula> row(params, index);

  SharedMemory shared;
  const Row dy(row.dy, share, shared);
  const Row saved(row.saved, share, shared);
  const Optional<Formula::has_dsum, Row<X, Layout>> dsum(
      static_cast<const X*>(params.dsum) + index * params.dsum_stride, share, shared);

  Floats<2> sums{};
  share.for_each([&](auto piece) { sums = sums + row.terms(piece, dy[piece], saved[piece]).sums(); });
  const Floats<2> means = team_sum<Layout>(sums, Cols) * (1.0F / Cols);

  share.store(dx, [&](auto piece) {
    return row.formula.dx(row.terms(piece, dy[piece], saved[piece]), means, dsum[piece]);
  });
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

  const auto term = [&](i64 index, i64 column) {
    const GradientRow<Formula> row(params, index);
    const EdgePiece piece{0, column, 0};
    const auto terms = row.terms(piece, piece.load(row.dy), piece.load(row.saved));
    return Floats<2>{(terms.dy * terms.n).sum(), terms.dy.sum()};
  };
  reduce_columns<Layout::block_threads, Sum<2>>(
      params.rows, Cols, params.depth, term,
      [&](i64 column, const Floats<2>& sums) { store_parameter_gradients<G>(params, column, sums); });
}

}  // namespace kiln

// Scaled softmax along rows, over the columns that a mask or causality leaves visible.
//
//     forward:   y = exp(scale * x - peak) / sum(exp(scale * x - peak))
//     backward:  dx = scale * y * (dy - sum(y * dy))
//
// A team holds a row in registers (common/row.cuh), and needs one reduction. Packs past the causal limit are
// never loaded. The width is a run-time value, since it is a sequence length.
#include "common/log_sum_exp.cuh"
#include "common/reduce.cuh"
#include "common/row.cuh"
#include "softmax/params.hpp"

namespace kiln {

/// What one row may see. The last query sees every key, and each earlier one sees one fewer.
template <bool Masked, bool Causal>
class Visibility {
 public:
  __device__ Visibility(const SoftmaxParams& params, i64 row) : limit_(params.cols) {
    if constexpr (Masked || Causal) {
      const i64 matrix = row / params.queries;
      const i64 query = row - matrix * params.queries;
      limit_ -= Causal ? params.queries - 1 - query : 0;
      if constexpr (Masked) {
        const i64 batch = matrix / params.heads;
        mask_ = params.mask + batch * params.mask_batch_stride +
                (matrix - batch * params.heads) * params.mask_head_stride + query * params.mask_query_stride;
      }
    }
  }

  /// The part of a share that has to be loaded.
  template <class Layout>
  __device__ Share<Layout> part_of(const Share<Layout>& share) const {
    return Causal ? share.before(limit_) : share;
  }

  /// `values`, with `hidden` wherever they may not be seen.
  template <int N, bool Aligned>
  __device__ Floats<N> apply(const Piece<N, Aligned>& piece, Floats<N> values, float hidden) const {
    if constexpr (Masked) {
      struct __align__(Aligned ? N : 1) Bytes {
        unsigned char at[N];
      };
      const Bytes mask = *reinterpret_cast<const Bytes*>(piece.within(mask_));
      values = values.map([&](float value, int i) { return mask.at[i] != 0 ? hidden : value; });
    }
    if constexpr (Causal) {
      const int visible = piece.place_of(limit_);
      values = values.map([&](float value, int i) { return i < visible ? value : hidden; });
    }
    return values;
  }

  /// Stores `compute(piece)` for the pieces of `seen`, and zeros for the rest of `share`.
  template <class Layout, class T, class Compute>
  __device__ static void store(const Share<Layout>& share, const Share<Layout>& seen, T* output,
                               Compute compute) {
    share.for_each_pack([&](auto piece) {
      piece.store(output, !Causal || seen.has(piece) ? compute(piece) : piece.zeros());
    });
    share.for_each_edge([&](auto piece) { piece.store(output, compute(piece)); });
  }

 private:
  i64 limit_;
  const unsigned char* mask_ = nullptr;
};

template <class T, bool Masked, bool Causal, class Layout>
__global__ void __launch_bounds__(Layout::block_threads) softmax_forward(const SoftmaxParams params) {
  const i64 row = Layout::team(params.cols);
  if (row >= params.rows) {
    return;
  }

  T* const y = static_cast<T*>(params.output) + row * params.output_stride;
  const Visibility<Masked, Causal> visibility(params, row);
  const Share<Layout> share(params.cols, y);
  const Share<Layout> seen = visibility.part_of(share);
  const Row<T, Layout> x(static_cast<const T*>(params.input) + row * params.input_stride, seen);

  // The product is rounded by itself: fused with the subtraction, a huge peak would not cancel exactly.
  const auto scores = [&](auto piece) {
    return visibility.apply(piece, x[piece].map([&](float it, int) { return __fmul_rn(it, params.scale); }),
                            minus_infinity());
  };

  using Reduction = LogSumExp<>;
  Reduction::Value total = Reduction::identity();
  seen.for_each([&](auto piece) { Reduction::add(total, scores(piece)); });
  total = team_reduce<Layout, Reduction>(total, params.cols);

  const float peak = Reduction::peak(total);
  const float reciprocal = Reduction::sum(total) == 0 ? 0.0F : __fdividef(1.0F, Reduction::sum(total));
  visibility.store(share, seen, y, [&](auto piece) {
    return scores(piece).map([&](float score, int) { return fast_exp(score - peak) * reciprocal; });
  });
}

/// A mask is not needed, since y is zero under it.
template <class T, bool Causal, class Layout>
__global__ void __launch_bounds__(Layout::block_threads) softmax_backward(const SoftmaxParams params) {
  const i64 row = Layout::team(params.cols);
  if (row >= params.rows) {
    return;
  }

  T* const dx = static_cast<T*>(params.output) + row * params.output_stride;
  const Visibility<false, Causal> visibility(params, row);
  const Share<Layout> share(params.cols, dx);
  const Share<Layout> seen = visibility.part_of(share);
  const Row<T, Layout> y(static_cast<const T*>(params.input) + row * params.input_stride, seen);
  const Row<T, Layout> dy(static_cast<const T*>(params.dy) + row * params.dy_stride, seen);

  Floats<1> dot{};
  seen.for_each(
      [&](auto piece) { dot.values[0] += visibility.apply(piece, y[piece] * dy[piece], 0.0F).sum(); });
  dot = team_sum<Layout>(dot, params.cols);

  visibility.store(share, seen, dx, [&](auto piece) {
    return visibility.apply(piece, y[piece] * (dy[piece] - dot.values[0]) * params.scale, 0.0F);
  });
}

}  // namespace kiln

// Layer norm and RMS norm, forward, of x or of its sum with a residual.
//
//     layer:  y = (x - mean(x)) * r * weight + bias      r = 1 / sqrt(variance(x) + eps)
//     RMS:    y = x * r * weight                         r = 1 / sqrt(mean(x * x) + eps)
//
// A team of threads owns a row (common/row.cuh). The row crosses the memory bus once in each direction, in
// 16-byte accesses, and the passes over it run on registers, so the kernel moves as fast as a copy.
#include "common/reduce.cuh"
#include "common/row.cuh"
#include "norm/params.hpp"

namespace kiln {

/// A row's mean is `rough_mean + correction`. Kept apart, they resolve a spread far below the mean's last
/// bit.
struct Moments {
  float rough_mean;
  float correction;
  float variance;
};

/// The corrected two-pass algorithm: the second pass also measures the first one's rounding error.
template <i64 Cols, class Layout, class Input>
__device__ inline Moments central_moments(const Share<Layout>& share, const Input& x) {
  Floats<1> total{};
  share.for_each([&](auto piece) { total.values[0] += x[piece].sum(); });
  const float rough_mean = team_sum<Layout>(total, Cols).values[0] * (1.0F / Cols);

  Floats<2> sums{};
  share.for_each([&](auto piece) {
    const auto deviation = x[piece] - rough_mean;
    sums = sums + Floats<2>{deviation.sum(), (deviation * deviation).sum()};
  });
  sums = team_sum<Layout>(sums, Cols);

  // A true division, so that the correction of a constant row is exact.
  const float correction = sums.values[0] / Cols;
  const float variance = sums.values[1] * (1.0F / Cols) - correction * correction;
  return {rough_mean, correction, variance < 0.0F ? 0.0F : variance};
}

/// RMS norm is layer norm about a mean of zero.
template <i64 Cols, class Layout, class Input>
__device__ inline Moments moments_about_zero(const Share<Layout>& share, const Input& x) {
  Floats<1> squares{};
  share.for_each([&](auto piece) {
    const auto values = x[piece];
    squares.values[0] += (values * values).sum();
  });
  return {0.0F, 0.0F, team_sum<Layout>(squares, Cols).values[0] * (1.0F / Cols)};
}

/// x + residual, rounded as it is stored, so that the backward pass sees just what was normalised.
template <class X, class R, class Layout>
struct ResidualSum {
  Row<X, Layout> x;
  Row<R, Layout> residual;

  template <class AnyPiece>
  __device__ auto operator[](const AnyPiece& piece) const {
    return (x[piece] + residual[piece]).map([](float sum, int) { return to_float(from_float<R>(sum)); });
  }
};

template <class X, class R, bool HasResidual, class Layout>
__device__ inline auto load_input(const NormForwardParams& params, i64 row, const Share<Layout>& share) {
  SharedMemory shared;
  const X* const x = static_cast<const X*>(params.x) + row * params.x_stride;
  if constexpr (HasResidual) {
    const R* const residual = static_cast<const R*>(params.residual) + row * params.residual_stride;
    return ResidualSum<X, R, Layout>{{x, share, shared}, {residual, share, shared}};
  } else {
    return Row<X, Layout>(x, share, shared);
  }
}

/// X, R, W and Y are the types of x, of the residual and the sum, of the weight and bias, and of y.
template <Norm Kind, class X, class R, class W, class Y, bool HasResidual, bool HasWeight, bool HasBias,
          i64 Cols, class Layout>
__global__ void __launch_bounds__(Layout::block_threads) norm_forward(const NormForwardParams params) {
  ptx::await_previous_kernel();
  const i64 row = Layout::team(Cols);
  if (row >= params.rows) {
    return;
  }

  Y* const y = static_cast<Y*>(params.y) + row * params.y_stride;
  const Share<Layout> share(Cols, y);
  const auto x = load_input<X, R, HasResidual>(params, row, share);

  const Moments moments =
      Kind == Norm::layer ? central_moments<Cols>(share, x) : moments_about_zero<Cols>(share, x);
  const float r = rsqrtf(moments.variance + params.eps);

  const auto normalised = [&](auto piece) {
    const auto values = x[piece];
    if constexpr (HasResidual) {
      if (params.sum != nullptr) {
        piece.store_anywhere(static_cast<R*>(params.sum) + row * params.sum_stride, values);
      }
    }

    auto result = (values - moments.rough_mean - moments.correction) * r;
    if constexpr (HasWeight) {
      result = result * piece.load(static_cast<const W*>(params.weight));
    }
    if constexpr (HasBias) {
      result = result + piece.load(static_cast<const W*>(params.bias));
    }
    return result;
  };

  // Skewed parameters for a whole batch would take a long row past 64 registers, and cost a resident block.
  if constexpr (!Layout::aligned && Layout::slots > 4) {
    share.for_each([&](auto piece) { piece.store(y, normalised(piece)); });
  } else {
    share.store(y, normalised);
  }

  if (Layout::leads(Cols) && params.mean != nullptr) {
    params.mean[row] = moments.rough_mean + moments.correction;
  }
  if (Layout::leads(Cols) && params.rstd != nullptr) {
    params.rstd[row] = r;
  }
}

}  // namespace kiln

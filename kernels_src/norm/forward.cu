// Layer norm and RMS norm, forward.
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
template <class X, class Layout>
__device__ inline Moments central_moments(const Row<X, Layout>& row) {
  Floats<1> total{};
  row.for_each([&](auto x, auto) { total.values[0] += x.sum(); });
  const float rough_mean = team_sum<Layout::threads, 0>(total).values[0] * (1.0F / Layout::cols);

  Floats<2> sums{};
  row.for_each([&](auto x, auto) {
    const auto deviation = x - rough_mean;
    sums = sums + Floats<2>{deviation.sum(), (deviation * deviation).sum()};
  });
  sums = team_sum<Layout::threads, 1>(sums);

  // A true division, so that the correction of a constant row is exact.
  const float correction = sums.values[0] / Layout::cols;
  const float variance = sums.values[1] * (1.0F / Layout::cols) - correction * correction;
  return {rough_mean, correction, variance < 0.0F ? 0.0F : variance};
}

/// RMS norm is layer norm about a mean of zero.
template <class X, class Layout>
__device__ inline Moments moments_about_zero(const Row<X, Layout>& row) {
  Floats<1> squares{};
  row.for_each([&](auto x, auto) { squares.values[0] += (x * x).sum(); });
  return {0.0F, 0.0F, team_sum<Layout::threads, 0>(squares).values[0] * (1.0F / Layout::cols)};
}

/// X, W and Y are the types of x, of the weight and bias, and of y.
template <Norm Kind, class X, class W, class Y, bool HasWeight, bool HasBias, class Layout>
__global__ void __launch_bounds__(Layout::block_threads) norm_forward(const NormForwardParams params) {
  const i64 index = Layout::row();
  if (index >= params.rows) {
    return;
  }

  Y* const y = static_cast<Y*>(params.y) + index * params.y_stride;
  const Row<X, Layout> row(static_cast<const X*>(params.x) + index * params.x_stride, y);

  const Moments moments = Kind == Norm::layer ? central_moments(row) : moments_about_zero(row);
  const float r = rsqrtf(moments.variance + params.eps);

  row.for_each([&](auto x, auto piece) {
    auto result = (x - moments.rough_mean - moments.correction) * r;
    if constexpr (HasWeight) {
      result = result * piece.load(static_cast<const W*>(params.weight));
    }
    if constexpr (HasBias) {
      result = result + piece.load(static_cast<const W*>(params.bias));
    }
    piece.store(y, result);
  });

  if (Layout::rank() == 0 && params.mean != nullptr) {
    params.mean[index] = moments.rough_mean + moments.correction;
  }
  if (Layout::rank() == 0 && params.rstd != nullptr) {
    params.rstd[index] = r;
  }
}

}  // namespace kiln

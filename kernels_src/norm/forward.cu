// This kernel computes layer norm or RMS norm, of x or of its sum with a residual.
//
//     layer:  y = (x - mean(x)) * r * weight + bias      r = 1 / sqrt(variance(x) + eps)
//     RMS:    y = x * r * weight                         r = 1 / sqrt(mean(x * x) + eps)
//
// A team of threads owns a row (common/row.cuh). The row crosses the memory bus once in each direction, in
// 16-byte accesses, and the passes over it run on registers, so the kernel moves as fast as a copy. A row
// whose variance f32 cannot give is done again in f64 (common/slow_path.cuh).
#include "common/optional.cuh"
#include "common/reduce.cuh"
#include "common/row.cuh"
#include "common/row_queue.cuh"
#include "common/slow_path.cuh"
#include "common/staged_rows.cuh"
#include "common/status.cuh"
#include "norm/params.hpp"

namespace kiln {

/// A row's mean is `rough_mean + correction`. Kept apart, they resolve a spread far below the mean's last
/// bit.
struct Moments {
  float rough_mean;
  float correction;
  float variance;

  /// Returns false if a sum overflowed, if the squares that underflowed could matter, or if subtracting the
  /// correction's square cancelled most of the variance.
  __device__ bool are_reliable(float eps) const {
    const float divisor = variance + eps;
    return divisor >= 0x1p-100F && divisor < 0x1p127F && correction * correction <= divisor;
  }
};

/// Returns a row's moments by the corrected two-pass algorithm, whose second pass also measures the first
/// one's rounding error.
template <i64 Cols, class Layout, class Input>
__device__ inline Moments central_moments(const ThreadColumns<Layout>& columns, const Input& x,
                                          unsigned round) {
  Floats<1> total{};
  columns.for_each([&](auto chunk) { total.values[0] += x[chunk].sum(); });
  const float rough_mean = team_sum<Layout>(total, round).values[0] * (1.0F / Cols);

  Floats<2> sums{};
  columns.for_each([&](auto chunk) {
    const auto deviation = x[chunk] - rough_mean;
    sums = sums + Floats<2>{deviation.sum(), (deviation * deviation).sum()};
  });
  sums = team_sum<Layout>(sums, round);

  // This is a true division, so that the correction of a constant row is exact.
  const float correction = sums.values[0] / Cols;
  return {rough_mean, correction, sums.values[1] * (1.0F / Cols) - correction * correction};
}

/// Returns the moments for RMS norm, which is layer norm about a mean of zero.
template <i64 Cols, class Layout, class Input>
__device__ inline Moments moments_about_zero(const ThreadColumns<Layout>& columns, const Input& x,
                                             unsigned round) {
  Floats<1> squares{};
  columns.for_each([&](auto chunk) {
    const auto values = x[chunk];
    squares.values[0] += (values * values).sum();
  });
  return {0.0F, 0.0F, team_sum<Layout>(squares, round).values[0] * (1.0F / Cols)};
}

/// Reads as x + residual, rounded to R as it is stored, so that the backward pass sees just what was
/// normalised.
template <class R, class XRow, class ResidualRow>
struct ResidualSum {
  XRow x;
  ResidualRow residual;

  template <class AnyChunk>
  __device__ auto operator[](const AnyChunk& chunk) const {
    return (x[chunk] + residual[chunk]).map([](float sum, int) { return to_float(from_float<R>(sum)); });
  }
};

/// Reads a row from global memory an element at a time, for the slow path.
template <class T>
struct GlobalRow {
  __device__ explicit GlobalRow(const T* row) : data(row) {}

  __device__ Floats<1> operator[](const EdgeChunk& chunk) const { return chunk.load(data); }

  const T* data;
};

/// Applies the weight and the bias. If they are `Staged`, it keeps this thread's columns in shared memory.
template <class W, bool HasWeight, bool HasBias, class Layout, bool Staged>
class NormParameters {
 public:
  enum : bool { is_staged = Staged };
  using InGlobalMemory = NormParameters<W, HasWeight, HasBias, Layout, false>;

  __device__ explicit NormParameters(const NormForwardParams& params, SharedMemory shared = {})
      : weight_(shared, params.weight, 0, 0), bias_(shared, params.bias, 0, 0) {}

  __device__ void fetch(const ThreadColumns<Layout>& columns) const {
    weight_.fetch(0, columns);
    bias_.fetch(0, columns);
    ptx::close_copy_group();
  }

  static __device__ void await() {
    if constexpr (Staged) {
      ptx::await_copies<0>();
    }
  }

  /// Returns y for the normalised values `n`.
  template <class AnyChunk, class Values>
  __device__ Values apply(const AnyChunk& chunk, const Values& n) const {
    if constexpr (HasWeight && HasBias) {
      return n.multiply_add(weight_.read(0, chunk), bias_.read(0, chunk));
    } else if constexpr (HasWeight) {
      return n * weight_.read(0, chunk);
    } else if constexpr (HasBias) {
      return n + bias_.read(0, chunk);
    } else {
      return n;
    }
  }

 private:
  using Queue = RowQueue<W, Layout, Staged ? 1 : 0>;

  Optional<HasWeight, Queue> weight_;
  Optional<HasBias, Queue> bias_;
};

/// Addresses one row of every tensor. X, R and Y are as in `norm_forward`.
template <class X, class R, class Y, bool HasResidual>
struct NormRow {
  const NormForwardParams& params;
  i64 index;

  /// Returns what is to be normalised. `open(pointer)` makes a readable row of each input.
  template <class Open>
  __device__ auto input(Open open) const {
    const X* const x = static_cast<const X*>(params.x) + index * params.x_stride;
    if constexpr (HasResidual) {
      const R* const residual = static_cast<const R*>(params.residual) + index * params.residual_stride;
      return ResidualSum<R, decltype(open(x)), decltype(open(residual))>{open(x), open(residual)};
    } else {
      return open(x);
    }
  }

  __device__ Y* y() const { return static_cast<Y*>(params.y) + index * params.y_stride; }

  /// Starts to bring the block's part of a later row's inputs into the L2 cache, if there is such a row.
  template <class Layout>
  __device__ void prefetch(const ThreadColumns<Layout>& columns, i64 rows_ahead) const {
    if (const i64 later = index + rows_ahead; later < params.rows) {
      columns.prefetch(static_cast<const X*>(params.x) + later * params.x_stride);
      if constexpr (HasResidual) {
        columns.prefetch(static_cast<const R*>(params.residual) + later * params.residual_stride);
      }
    }
  }

  template <class AnyChunk, class Values>
  __device__ void store_sum(const AnyChunk& chunk, const Values& sum) const {
    if (HasResidual && params.sum != nullptr) {
      chunk.store_anywhere(static_cast<R*>(params.sum) + index * params.sum_stride, sum);
    }
  }

  __device__ void store_statistics(float mean, float r) const {
    if (params.mean != nullptr) {
      params.mean[index] = mean;
    }
    if (params.rstd != nullptr) {
      params.rstd[index] = r;
    }
  }
};

template <Norm Kind, i64 Cols, class Layout, class AnyNormRow, class Parameters>
__device__ inline void normalise_in_f64(const AnyNormRow& row, const Parameters& parameters) {
  const auto x = row.input([](const auto* data) { return GlobalRow(data); });

  // The sum is of the distances from one element, so that the mean of a constant row is exact.
  double mean = 0;
  if constexpr (Kind == Norm::layer) {
    const double first = widen(x[EdgeChunk{}]);
    const auto distance = [&](const EdgeChunk& chunk) { return widen(x[chunk]) - first; };
    mean = first + sum_in_f64<Layout>(Cols, distance) * (1.0 / Cols);
  }

  const double squares = sum_in_f64<Layout>(Cols, [&](const EdgeChunk& chunk) {
    const double deviation = widen(x[chunk]) - mean;
    return deviation * deviation;
  });
  const double r = rsqrt(nan_unless_finite(squares) * (1.0 / Cols) + row.params.eps);

  for_each_column<Layout>(Cols, [&](const EdgeChunk& chunk) {
    const Floats<1> value = x[chunk];
    row.store_sum(chunk, value);
    chunk.store(row.y(), parameters.apply(chunk, narrow((widen(value) - mean) * r)));
  });
  if (Layout::is_leader(Cols)) {
    row.store_statistics(static_cast<float>(mean), static_cast<float>(r));
  }
}

/// `round` counts the rows that the team has done before.
template <Norm Kind, i64 Cols, class Layout, class AnyNormRow, class Parameters>
__device__ inline void normalise(const AnyNormRow& row, const ThreadColumns<Layout>& columns,
                                 const Parameters& parameters, unsigned round) {
  const NormForwardParams& params = row.params;
  auto* const y = row.y();
  SharedMemory shared;
  const auto x = row.input([&](const auto* data) { return Row(data, columns, shared); });

  // Unaligned rows of few slots have no register for the prefetch, except in the looping kernel.
  if constexpr (Layout::split() == Split::cluster &&
                (Layout::aligned || Layout::slots > 8 || Parameters::is_staged)) {
    row.prefetch(columns, params.rows_ahead);
    ptx::keep_loads_above();
  }

  const Moments moments = Kind == Norm::layer ? central_moments<Cols>(columns, x, round)
                                              : moments_about_zero<Cols>(columns, x, round);
  parameters.await();
  const float r = rsqrtf(moments.variance + params.eps);
  const bool is_reliable = moments.are_reliable(params.eps);

  // The mean is rounded, and what that leaves over joins the product. It is 0 for a constant row.
  const float mean = moments.rough_mean + moments.correction;
  const float shift = (mean - moments.rough_mean - moments.correction) * r;

  const auto normalised = [&](auto chunk) {
    const auto values = x[chunk];
    if (is_reliable) {
      row.store_sum(chunk, values);
    }
    const auto n = values.map(
        [&](float value, int) { return Kind == Norm::layer ? fmaf(value - mean, r, shift) : value * r; });
    return parameters.apply(chunk, n);
  };

  // With few slots, the parameters' loads can start while the row is still being summed. A long row has no
  // registers to spare for that. Unaligned parameters for a whole batch would take it past 64 registers, and
  // cost a resident block.
  if constexpr (Layout::slots <= 4 && Layout::keep() != Keep::staged) {
    columns.store_if(is_reliable, y, normalised);
  } else if (is_reliable && Layout::aligned) {
    columns.store(y, normalised);
  } else if (is_reliable) {
    columns.store_each(y, normalised);
  }

  if (is_reliable && Layout::is_leader(Cols)) {
    row.store_statistics(mean, r);
  }

  if (unlikely_after_fast_path(!is_reliable)) {
    normalise_in_f64<Kind, Cols, Layout>(AnyNormRow{params, opaque_row(row.index)},
                                         typename Parameters::InGlobalMemory(params));
  }
}

/// X, R, W and Y are the types of x, of the residual and the sum, of the weight and bias, and of y.
template <Norm Kind, class X, class R, class W, class Y, bool HasResidual, bool HasWeight, bool HasBias,
          i64 Cols, class Layout>
__global__ void __launch_bounds__(Layout::block_threads) norm_forward(NormForwardParams params) {
  ptx::await_previous_kernel();
  for_own_row<Y, Layout>(params.rows, Cols, {{params.x, params.x_stride}}, {params.y, params.y_stride}, [&] {
    const NormRow<X, R, Y, HasResidual> row{params, Layout::team(Cols)};
    normalise<Kind, Cols, Layout>(row, ThreadColumns<Layout>(Cols, row.y()),
                                  NormParameters<W, HasWeight, HasBias, Layout, false>(params), 0);
  });
}

/// Returns how many looping blocks the registers of a multiprocessor can hold.
template <class Layout>
constexpr int looping_blocks() {
  return Layout::slots + Layout::edge_slots <= 8 && Layout::threads < norm_resident_threads
             ? 3
             : norm_resident_threads / Layout::threads;
}

/// Serves rows so long that their parameters would come from the L2 cache for each. A cluster keeps those in
/// shared memory, and takes every `rows_ahead`th row. The host makes that a multiple of the pack size, so a
/// thread owns the same columns in each.
template <Norm Kind, class X, class R, class W, class Y, bool HasResidual, bool HasWeight, bool HasBias,
          i64 Cols, class Layout>
__global__ void __launch_bounds__(Layout::block_threads, looping_blocks<Layout>())
    norm_forward_looping(const NormForwardParams params) {
  ptx::await_previous_kernel();
  NormRow<X, R, Y, HasResidual> row{params, Layout::team(Cols)};
  const ThreadColumns<Layout> columns(Cols, row.y());
  const NormParameters<W, HasWeight, HasBias, Layout, true> parameters(params);
  row.prefetch(columns, 0);
  parameters.fetch(columns);
  for (unsigned round = 0; row.index < params.rows; row.index += params.rows_ahead, ++round) {
    normalise<Kind, Cols, Layout>(row, columns, parameters, round);
  }
}

}  // namespace kiln

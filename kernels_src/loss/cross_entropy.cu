// These kernels compute cross entropy with label smoothing s, for a row of V logits x with the label k.
//
//     loss = logsumexp(x) - x[k] - s * mean(x - x[k])
//     dx   = dloss * (softmax(x) - (1 - s) * [j = k] - s / V)
//
// A team of threads owns a row (common/row.cuh). The loss alone streams the row through a running maximum and
// sum. With the gradient, the team holds the row in registers, so that the logits are read once and may be
// overwritten.
#include "common/log_sum_exp.cuh"
#include "common/reduce.cuh"
#include "common/row.cuh"
#include "common/slow_path.cuh"
#include "common/staged_rows.cuh"
#include "common/status.cuh"
#include "loss/params.hpp"

namespace kiln {

__device__ inline bool is_valid_label(const CrossEntropyParams& params, i64 label) {
  return label >= 0 && label < params.cols && label != params.ignore_label;
}

/// Returns what all outputs get in a row without a valid label. It reports the label as bad unless it is the
/// ignored one.
template <class Layout>
__device__ inline float skip_row(const CrossEntropyParams& params, i64 label) {
  if (label == params.ignore_label) {
    return 0;
  }
  if (Layout::is_leader(params.cols)) {
    raise_status(params.status, status_bit::bad_label);
  }
  return skipped_or_nan(params.status);
}

template <class T, class Layout>
__device__ inline void fill_row(T* row, const ThreadColumns<Layout>& columns, float value) {
  columns.store(row, [&](auto chunk) { return decltype(chunk.zeros())::all(value); });
}

/// Returns a row's dloss. Kernels load it along with the label, so that it costs no trip to memory of its
/// own.
__device__ inline float load_dloss(const CrossEntropyParams& params, i64 row) {
  const float dloss = params.dloss != nullptr ? params.dloss[params.shares_dloss ? 0 : row] : 1.0F;
  return params.count != nullptr ? dloss / fmaxf(*params.count, 1) : dloss;
}

/// Zeroes the gradient in the columns of padding, which no thread reads.
template <class T, class Layout>
__device__ inline void zero_padding(const CrossEntropyParams& params, T* dlogits) {
  if (params.padding > 0) {
    for_each_column<Layout>(params.padding,
                            [&](const EdgeChunk& chunk) { chunk.store(dlogits + params.cols, {}); });
  }
}

/// Computes the gradient of one row, whose softmax is `exp(x - maximum) / sum`.
class LogitGradient {
 public:
  __device__ LogitGradient(const CrossEntropyParams& params, i64 label, float dloss, float maximum, float sum)
      : label_(label), maximum_(maximum) {
    const float scale = params.scale * dloss;
    factor_ = scale * ptx::reciprocal(sum);
    smoothing_term_ = scale * params.smoothing * params.inverse_cols;
    label_term_ = scale * (1 - params.smoothing);
  }

  template <class AnyChunk, int N>
  __device__ Floats<N> at(const AnyChunk& chunk, const Floats<N>& logits) const {
    const Floats<N> gradient =
        logits.map([&](float logit, int) { return fast_exp(logit - maximum_) * factor_ - smoothing_term_; });
    if (!chunk.has(label_)) {
      return gradient;
    }
    return gradient.map(
        [&](float value, int i) { return i == chunk.index_of(label_) ? value - label_term_ : value; });
  }

 private:
  i64 label_;
  float maximum_;
  float factor_;
  float smoothing_term_;
  float label_term_;
};

/// Stores a row's gradient an element at a time, for the slow paths.
template <class T, class Layout>
__device__ inline void store_gradient_slowly(const CrossEntropyParams& params, i64 row,
                                             const LogitGradient& gradient) {
  const T* const logits = static_cast<const T*>(params.logits) + row * params.logits_stride;
  T* const dlogits = static_cast<T*>(params.dlogits) + row * params.dlogits_stride;
  for_each_column<Layout>(params.cols, [&](const EdgeChunk& chunk) {
    chunk.store(dlogits, gradient.at(chunk, chunk.load(logits)));
  });
}

/// Returns the loss minus log(sum(exp(x - maximum))), as a sum of terms that cannot cancel or overflow.
template <class Layout, class T>
__device__ inline float smoothed_gap_in_f64(const CrossEntropyParams& params, const T* logits, double maximum,
                                            double at_label) {
  const double gaps = sum_in_f64<Layout>(
      params.cols, [&](const EdgeChunk& chunk) { return maximum - widen(chunk.load(logits)); });
  const double smoothing = params.smoothing;
  return static_cast<float>((1 - smoothing) * (maximum - at_label) + smoothing * gaps * params.inverse_cols);
}

template <class T, bool WithGradient, class Layout>
__device__ inline void cross_entropy_of_row(const CrossEntropyParams& params, T* padded_dlogits) {
  const i64 row = Layout::team(params.cols);
  const T* const logits = static_cast<const T*>(params.logits) + row * params.logits_stride;
  T* const dlogits = static_cast<T*>(params.dlogits) + row * params.dlogits_stride;
  const ThreadColumns<Layout> columns(params.cols, WithGradient ? dlogits : logits);
  const i64 label = params.labels[row];
  const float dloss = WithGradient ? load_dloss(params, row) : 0.0F;
  if constexpr (WithGradient) {
    zero_padding<T, Layout>(params, padded_dlogits);
  }
  const auto report = [&](float loss, float logsumexp) {
    if (Layout::is_leader(params.cols)) {
      params.loss[row] = loss;
      if (params.logsumexp != nullptr) {
        params.logsumexp[row] = logsumexp;
      }
    }
  };

  if (!is_valid_label(params, label)) {
    const float filler = skip_row<Layout>(params, label);
    report(filler, filler);
    if constexpr (WithGradient) {
      fill_row(dlogits, columns, filler);
    }
    return;
  }

  const float at_label = to_float(logits[label]);
  SharedMemory shared;
  const Row<T, Layout, WithGradient ? RowAlignment::any : RowAlignment::same> x(logits, columns, shared);

  using Reduction = LogSumExp<2>;
  Reduction::Value total = Reduction::identity();
  columns.for_each([&](auto chunk) {
    const auto values = x[chunk];
    Reduction::add(total, values);
    // This sums x - x[k], so that huge logits do not cancel. Going through the maximum reuses the differences
    // above.
    const float maximum = Reduction::maximum(total);
    total.values[2] += (values - maximum).sum() + (maximum - at_label) * values.size;
  });
  // The label's logit goes through the reduction, after which another thread may overwrite it.
  total.values[3] = Layout::is_leader(params.cols) ? at_label : 0.0F;
  total = team_reduce<Layout, Reduction>(total);

  const float maximum = Reduction::maximum(total);
  const float log_sum = logf(Reduction::sum(total));
  const float gap = maximum - total.values[3];

  // Without smoothing the mean plays no part, and must not: a logit of minus infinity would make it NaN.
  const bool smooths = params.smoothing > 0;
  const float smoothed_gap = smooths ? gap - params.smoothing * total.values[2] * params.inverse_cols : gap;
  report(log_sum + smoothed_gap, maximum + log_sum);

  // The sum overflows for logits that are masked by the lowest float. It cancels most of the gap if the label
  // is far below the rest and the smoothing is near 1.
  constexpr float max_cancellation = 16;
  const bool is_fast = !smooths || gap <= max_cancellation * nan_unless_finite(smoothed_gap);

  const LogitGradient gradient(params, label, dloss, maximum, Reduction::sum(total));
  if (WithGradient && is_fast) {
    columns.store(dlogits, [&](auto chunk) { return gradient.at(chunk, x[chunk]); });
  }

  if (unlikely_after_fast_path(!is_fast)) {
    report(log_sum + smoothed_gap_in_f64<Layout>(params, logits, maximum, total.values[3]),
           maximum + log_sum);
    if constexpr (WithGradient) {
      store_gradient_slowly<T, Layout>(params, opaque_row(row), gradient);
    }
  }
}

/// Calls `body` as `for_own_row` does. It passes the row of dlogits in global memory, since a staged row
/// lacks the padding.
template <class T, class Layout, class Body>
__device__ inline void for_own_logits(CrossEntropyParams& params, Body body) {
  // The body would ask for the label only once its row has been staged.
  if (Layout::keep() == Keep::staged && Layout::team(params.cols) < params.rows) {
    ptx::prefetch(params.labels + Layout::team(params.cols));
  }
  T* const padded_dlogits =
      static_cast<T*>(params.dlogits) + Layout::team(params.cols) * params.dlogits_stride;
  for_own_row<T, Layout>(params.rows, params.cols, {{params.logits, params.logits_stride}},
                         {params.dlogits, params.dlogits_stride}, [&] { body(padded_dlogits); });
}

template <class T, bool WithGradient, class Layout>
__global__ void __launch_bounds__(Layout::block_threads) cross_entropy(CrossEntropyParams params) {
  ptx::await_previous_kernel();
  for_own_logits<T, Layout>(
      params, [&](T* padded) { cross_entropy_of_row<T, WithGradient, Layout>(params, padded); });
}

/// Stores a row's gradient without the saved logsumexp. The row's first block does it all, since it must
/// have read every logit before any is overwritten.
template <class T, class Layout>
__device__ inline void store_gradient_from_logits(const CrossEntropyParams& params, i64 row, i64 label) {
  if (blockIdx.x % Layout::segments(params.cols) != 0) {
    return;
  }

  const T* const logits = static_cast<const T*>(params.logits) + row * params.logits_stride;
  using Reduction = LogSumExp<>;
  Reduction::Value total = Reduction::identity();
  for_each_column<Layout>(params.cols,
                          [&](const EdgeChunk& chunk) { Reduction::add(total, chunk.load(logits)); });
  total = team_reduce<Layout, Reduction>(total);

  const LogitGradient gradient(params, label, load_dloss(params, row), Reduction::maximum(total),
                               Reduction::sum(total));
  store_gradient_slowly<T, Layout>(params, row, gradient);
}

/// Stores the gradient of a row that the fast path cannot handle. It loads everything again, so that it costs
/// the fast path no registers.
template <class T, class Layout>
__device__ inline void store_other_gradient(const CrossEntropyParams& params, i64 row) {
  const i64 label = params.labels[row];
  if (is_valid_label(params, label)) {
    store_gradient_from_logits<T, Layout>(params, row, label);
  } else {
    T* const dlogits = static_cast<T*>(params.dlogits) + row * params.dlogits_stride;
    fill_row(dlogits, ThreadColumns<Layout>(params.cols, dlogits), skip_row<Layout>(params, label));
  }
}

/// Computes the gradient from the saved logsumexp. That needs no reduction, so a long row is split over
/// independent blocks.
template <class T, class Layout>
__device__ inline void gradient_of_row(const CrossEntropyParams& params, T* padded_dlogits) {
  const i64 row = Layout::team(params.cols);
  T* const dlogits = static_cast<T*>(params.dlogits) + row * params.dlogits_stride;
  const ThreadColumns<Layout> columns(params.cols, dlogits);
  const T* const logits = static_cast<const T*>(params.logits) + row * params.logits_stride;

  const i64 label = params.labels[row];
  const float logsumexp = params.logsumexp[row];
  const float dloss = load_dloss(params, row);
  SharedMemory shared;
  const Row<T, Layout> x(logits, columns, shared);

  zero_padding<T, Layout>(params, padded_dlogits);

  // The rounding of logsumexp becomes the relative error of the softmax. Below this it is at most 8e-6.
  constexpr float largest_logsumexp = 256;
  const bool is_fast = is_valid_label(params, label) && !(fabsf(logsumexp) >= largest_logsumexp);
  if (is_fast) {
    const LogitGradient gradient(params, label, dloss, logsumexp, 1.0F);
    columns.store(dlogits, [&](auto chunk) { return gradient.at(chunk, x[chunk]); });
  }

  if (unlikely_after_fast_path(!is_fast)) {
    store_other_gradient<T, Layout>(params, opaque_row(row));
  }
}

template <class T, class Layout>
__global__ void __launch_bounds__(Layout::block_threads) cross_entropy_backward(CrossEntropyParams params) {
  ptx::await_previous_kernel();
  for_own_logits<T, Layout>(params, [&](T* padded) { gradient_of_row<T, Layout>(params, padded); });
}

/// Returns the sum of `term(row)` over all rows, to every thread of the one block.
template <int Threads, class Term>
__device__ inline double sum_over_rows(const CrossEntropyParams& params, Term term) {
  double partial = 0;
#pragma unroll 4
  for (i64 row = threadIdx.x; row < params.rows; row += Threads) {
    partial += term(row);
  }
  return DoubleSum::join(block_reduce<Threads, DoubleSum>(DoubleSum::split(partial)));
}

/// Counts the rows of a mean, before the gradient needs that. A bad label that is skipped does not count.
template <int Threads>
__global__ void __launch_bounds__(Threads) count_labels(const CrossEntropyParams params) {
  ptx::await_previous_kernel();
  const double count = sum_over_rows<Threads>(
      params, [&](i64 row) { return is_valid_label(params, params.labels[row]) ? 1 : 0; });
  if (threadIdx.x == 0) {
    *params.count = static_cast<float>(count);
  }
}

/// `params.count` may be `params.mean` itself.
template <int Threads>
__global__ void __launch_bounds__(Threads) mean_loss(const CrossEntropyParams params) {
  ptx::await_previous_kernel();
  const double total = sum_over_rows<Threads>(params, [&](i64 row) { return params.loss[row]; });
  if (threadIdx.x == 0) {
    *params.mean = static_cast<float>(total / fmaxf(*params.count, 1));
  }
}

}  // namespace kiln

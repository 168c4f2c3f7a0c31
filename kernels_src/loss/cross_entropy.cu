// Cross entropy with label smoothing s, for a row of V logits x with the label k.
//
//     loss = logsumexp(x) - x[k] - s * mean(x - x[k])
//     dx   = dloss * (softmax(x) - (1 - s) * [j = k] - s / V)
//
// The loss alone streams the row through a running maximum and sum. With the gradient, the team holds the row
// in registers, so that the logits are read once and may be overwritten.
#include "common/log_sum_exp.cuh"
#include "common/reduce.cuh"
#include "common/row.cuh"
#include "common/status.cuh"
#include "loss/params.hpp"

namespace kiln {

/// Whether the row counts. A label that is neither a class nor the ignored one raises the status.
template <class Layout>
__device__ inline bool counts(const CrossEntropyParams& params, i64 label) {
  const bool is_class = label >= 0 && label < params.cols;
  if (!is_class && label != params.ignore_label && Layout::leads(params.cols)) {
    raise_status(params.status, status_bit::bad_label);
  }
  return is_class && label != params.ignore_label;
}

/// softmax(x) is `exp(x - peak) / sum`.
template <class T, class Layout, class Logits>
__device__ inline void store_gradient(const CrossEntropyParams& params, i64 row, const Share<Layout>& share,
                                      const Logits& x, i64 label, float peak, float sum) {
  T* const dlogits = static_cast<T*>(params.dlogits) + row * params.dlogits_stride;
  const float dloss =
      params.scale * (params.dloss != nullptr ? params.dloss[params.shares_dloss ? 0 : row] : 1.0F);
  const float factor = dloss * ptx::reciprocal(sum);
  const float even_share = dloss * params.smoothing * params.inverse_cols;

  share.store(dlogits, [&](auto piece) {
    const auto gradient =
        x[piece].map([&](float logit, int) { return fast_exp(logit - peak) * factor - even_share; });
    if (!piece.has(label)) {
      return gradient;
    }
    return gradient.map([&](float value, int i) {
      return i == piece.place_of(label) ? value - dloss * (1 - params.smoothing) : value;
    });
  });
}

template <class T, bool WithGradient, class Layout>
__global__ void __launch_bounds__(Layout::block_threads) cross_entropy(const CrossEntropyParams params) {
  ptx::await_previous_kernel();
  const i64 row = Layout::team(params.cols);
  if (row >= params.rows) {
    return;
  }

  const T* const logits = static_cast<const T*>(params.logits) + row * params.logits_stride;
  T* const dlogits = static_cast<T*>(params.dlogits) + row * params.dlogits_stride;
  const Share<Layout> share(params.cols, WithGradient ? dlogits : logits);
  const i64 label = params.labels[row];
  const auto report = [&](float loss, float logsumexp) {
    if (Layout::leads(params.cols)) {
      params.loss[row] = loss;
      if (params.logsumexp != nullptr) {
        params.logsumexp[row] = logsumexp;
      }
    }
  };

  if (!counts<Layout>(params, label)) {
    report(0, 0);
    if constexpr (WithGradient) {
      share.store(dlogits, [](auto piece) { return piece.zeros(); });
    }
    return;
  }

  const float at_label = to_float(logits[label]);
  SharedMemory shared;
  const Row<T, Layout, WithGradient ? Phase::any : Phase::same> x(logits, share, shared);

  using Reduction = LogSumExp<2>;
  Reduction::Value total = Reduction::identity();
  share.for_each([&](auto piece) {
    const auto values = x[piece];
    Reduction::add(total, values);
    // Of x - x[k], so that huge logits do not cancel. By way of the peak, it reuses the differences above.
    const float peak = Reduction::peak(total);
    total.values[2] += (values - peak).sum() + (peak - at_label) * values.size;
  });
  // The label's logit goes through the reduction, after which another thread may overwrite it.
  total.values[3] = Layout::leads(params.cols) ? at_label : 0.0F;
  total = team_reduce<Layout, Reduction>(total, params.cols);

  const float peak = Reduction::peak(total);
  const float log_sum = logf(Reduction::sum(total));
  // Without smoothing the mean plays no part, and must not: a logit of minus infinity would make it NaN.
  const float smoothed =
      params.smoothing > 0 ? params.smoothing * total.values[2] * params.inverse_cols : 0.0F;
  report(log_sum + (peak - total.values[3]) - smoothed, peak + log_sum);

  if constexpr (WithGradient) {
    store_gradient<T>(params, row, share, x, label, peak, Reduction::sum(total));
  }
}

/// It needs no reduction, so a long row is split over blocks that have nothing to do with each other.
template <class T, class Layout>
__global__ void __launch_bounds__(Layout::block_threads)
    cross_entropy_backward(const CrossEntropyParams params) {
  ptx::await_previous_kernel();
  const i64 row = Layout::team(params.cols);
  if (row >= params.rows) {
    return;
  }

  T* const dlogits = static_cast<T*>(params.dlogits) + row * params.dlogits_stride;
  const Share<Layout> share(params.cols, dlogits);
  const i64 label = params.labels[row];
  const float logsumexp = params.logsumexp[row];
  SharedMemory shared;
  const Row<T, Layout> x(static_cast<const T*>(params.logits) + row * params.logits_stride, share, shared);

  if (counts<Layout>(params, label)) {
    store_gradient<T>(params, row, share, x, label, logsumexp, 1.0F);
  } else {
    share.store(dlogits, [](auto piece) { return piece.zeros(); });
  }
}

}  // namespace kiln

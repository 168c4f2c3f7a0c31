// Cross entropy with label smoothing s, for a row of V logits x with the label k.
//
//     loss = logsumexp(x) - (1 - s) * x[k] - s * mean(x)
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

/// The log-sum-exp is `peak + log_sum`. Kept apart, they stay exact for huge logits.
template <class T, class Layout, class Logits>
__device__ inline void store_gradient(const CrossEntropyParams& params, i64 row, const Share<Layout>& share,
                                      const Logits& x, i64 label, float peak, float log_sum) {
  T* const dlogits = static_cast<T*>(params.dlogits) + row * params.dlogits_stride;
  const float dloss = params.scale * (params.dloss != nullptr ? params.dloss[row] : 1.0F);
  const float for_others = params.smoothing / static_cast<float>(params.cols);
  const float for_label = for_others + (1 - params.smoothing);

  share.for_each([&](auto piece) {
    const int place = piece.place_of(label);
    piece.store(dlogits, x[piece].map([&](float logit, int i) {
      return dloss * (fast_exp(logit - peak - log_sum) - (i == place ? for_label : for_others));
    }));
  });
}

template <class T, bool WithGradient, class Layout>
__global__ void __launch_bounds__(Layout::block_threads) cross_entropy(const CrossEntropyParams params) {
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
      share.for_each([&](auto piece) { piece.store(dlogits, piece.zeros()); });
    }
    return;
  }

  // Read before the reduction, after which another thread may overwrite it.
  const float at_label = to_float(logits[label]);
  const Row<T, Layout, WithGradient ? Phase::any : Phase::same> x(logits, share);

  using Reduction = LogSumExp<1>;
  Reduction::Value total = Reduction::identity();
  share.for_each([&](auto piece) {
    const auto values = x[piece];
    Reduction::add(total, values);
    total.values[2] += values.sum();
  });
  total = team_reduce<Layout, Reduction>(total, params.cols);

  const float peak = Reduction::peak(total);
  const float log_sum = logf(Reduction::sum(total));
  const float mean = total.values[2] / static_cast<float>(params.cols);
  // Without smoothing the mean plays no part, and must not: a logit of minus infinity would make it NaN.
  const float smoothed = params.smoothing > 0 ? params.smoothing * (peak - mean) : 0.0F;
  report(log_sum + (1 - params.smoothing) * (peak - at_label) + smoothed, peak + log_sum);

  if constexpr (WithGradient) {
    store_gradient<T>(params, row, share, x, label, peak, log_sum);
  }
}

/// It needs no reduction, so a long row is split over blocks that have nothing to do with each other.
template <class T, class Layout>
__global__ void __launch_bounds__(Layout::block_threads)
    cross_entropy_backward(const CrossEntropyParams params) {
  const i64 row = Layout::team(params.cols);
  if (row >= params.rows) {
    return;
  }

  T* const dlogits = static_cast<T*>(params.dlogits) + row * params.dlogits_stride;
  const Share<Layout> share(params.cols, dlogits);
  const i64 label = params.labels[row];
  const float logsumexp = params.logsumexp[row];
  const Row<T, Layout> x(static_cast<const T*>(params.logits) + row * params.logits_stride, share);

  if (counts<Layout>(params, label)) {
    store_gradient<T>(params, row, share, x, label, logsumexp, 0.0F);
  } else {
    share.for_each([&](auto piece) { piece.store(dlogits, piece.zeros()); });
  }
}

}  // namespace kiln

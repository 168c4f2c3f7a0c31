// This kernel draws a token from each row of logits, without sorting them.
//
// A draw from softmax(x) is the token with the largest x + g, where each g has the Gumbel distribution. That
// is one reduction. Top-k first searches the bits of the k-th largest logit. Top-p tests the token that was
// drawn, and if that is too unlikely, draws again among the likelier ones, with the same g. Those include
// all that top-p keeps, so the token that passes is the one that a draw among those alone would give.
//
// A team of threads owns a row (common/row.cuh), and its later passes find the row in the caches.
#include "common/indices.cuh"
#include "common/log_sum_exp.cuh"
#include "common/philox.cuh"
#include "common/reduce.cuh"
#include "common/row.cuh"
#include "common/status.cuh"
#include "sample/params.hpp"

namespace kiln {

/// This reduction's value holds a score and its token. A NaN beats every score, and the first token wins a
/// tie.
struct BestToken {
  using Value = Floats<2>;

  static __device__ Value identity() { return {minus_infinity(), 0}; }

  static __device__ Value combine(const Value& a, const Value& b) {
    const bool is_better = b.values[0] > a.values[0] || isnan(b.values[0]) ||
                           (b.values[0] == a.values[0] && b.values[1] < a.values[1]);
    return is_better ? b : a;
  }
};

/// Returns the float at this place among all floats in ascending order.
__device__ inline float float_at_place(unsigned place) {
  return __uint_as_float(place >> 31 != 0 ? place ^ 0x80000000U : ~place);
}

/// Makes the passes over one row. Every thread of the team gets each result.
template <class T, class Layout>
class Logits {
 public:
  __device__ Logits(const T* row, i64 cols, SharedMemory shared = {})
      : columns_(cols, row), row_(row, columns_, shared) {}

  /// Returns the best `score(logit, token)`, and its token.
  template <class Score>
  __device__ Floats<2> best(Score score) {
    Floats<2> best = BestToken::identity();
    for_each([&](float logit, int token) {
      best = BestToken::combine(best, {score(logit, token), static_cast<float>(token)});
    });
    return team_reduce<Layout, BestToken>(best, best_rounds_++);
  }

  /// Returns the sum of `terms(logit)`.
  template <class Terms>
  __device__ Floats<3> sum(Terms terms) {
    Floats<3> total{};
    for_each([&](float logit, int) { total = total + terms(logit); });
    return team_sum<Layout>(total, sum_rounds_++);
  }

  /// Returns a limit that the `k` largest logits reach, and no smaller one. Each pass finds two of its bits.
  __device__ float limit_of_largest(float k) {
    unsigned place = 0;
    for (int shift = 30; shift >= 0; shift -= 2) {
      const auto limits =
          Floats<3>().map([&](float, int i) { return float_at_place(place + ((i + 1U) << shift)); });
      const auto counts = sum(
          [&](float logit) { return limits.map([&](float limit, int) { return logit >= limit ? 1 : 0; }); });

      unsigned step = 0;
#pragma unroll
      for (int i = 0; i < 3; ++i) {
        if (counts.values[i] == k) {
          return limits.values[i];
        }
        step = counts.values[i] > k ? i + 1 : step;
      }
      place += step << shift;
    }

    // The lowest places are those of NaNs.
    return fmaxf(float_at_place(place), minus_infinity());
  }

 private:
  template <class Visit>
  __device__ void for_each(Visit visit) const {
    columns_.for_each([&](auto chunk) {
      const auto logits = row_[chunk];
#pragma unroll
      for (int i = 0; i < logits.size; ++i) {
        visit(logits.values[i], static_cast<int>(chunk.column()) + i);
      }
    });
  }

  ThreadColumns<Layout> columns_;
  Row<T, Layout, RowAlignment::same> row_;
  unsigned best_rounds_ = 0;
  unsigned sum_rounds_ = 0;
};

/// Returns Gumbel noise. Its large values come from small numbers, which a float holds to full precision.
__device__ inline float gumbel(unsigned bits) {
  const float uniform = fminf((static_cast<float>(bits) + 0.5F) * 0x1p-32F, 1 - 0x1p-24F);
  return -logf(-log1pf(-uniform));
}

template <class T, class Layout>
__device__ inline int draw_token(const SampleParams& params, i64 row, const T* data,
                                 Logits<T, Layout>& logits, float largest) {
  // The difference is taken between halves, where it cannot overflow.
  const auto scaled = [&](float logit) {
    return logit == largest ? 0 : (0.5F * logit - 0.5F * largest) / params.temperature * 2;
  };
  const float limit = params.top_k > 0 ? logits.limit_of_largest(params.top_k) : minus_infinity();
  const RandomBits random(params.random);

  for (float rejected = minus_infinity();;) {
    const Floats<2> drawn = logits.best([&](float logit, int token) {
      if (logit < limit || logit <= rejected) {
        return minus_infinity();
      }
      return scaled(logit) +
             gumbel(random.at(token, static_cast<unsigned>(row), static_cast<unsigned>(row >> 32)).values[0]);
    });
    const auto token = static_cast<int>(drawn.values[1]);
    const float own = to_float(data[token]);
    if (params.top_p >= 1 || own == largest) {
      return token;
    }

    const Floats<3> weights = logits.sum([&](float logit) {
      const float weight = logit >= limit ? fast_exp(scaled(logit)) : 0;
      return Floats<3>{logit > own ? weight : 0, weight};
    });
    if (weights.values[0] < params.top_p * weights.values[1]) {
      return token;
    }
    rejected = own;
  }
}

template <class T, class Layout>
__global__ void __launch_bounds__(Layout::block_threads) sample(const SampleParams params) {
  ptx::await_previous_kernel();
  const i64 row = Layout::team(params.cols);
  if (row >= params.rows) {
    return;
  }

  const T* const data = static_cast<const T*>(params.logits) + row * params.stride;
  Logits<T, Layout> logits(data, params.cols);
  const Floats<2> greedy = logits.best([](float logit, int) { return logit; });
  auto token = static_cast<int>(greedy.values[1]);
  if (!(greedy.values[0] > minus_infinity())) {
    raise_status(params.status, status_bit::bad_logits);
    token = params.status != nullptr ? 0 : -1;
  } else if (params.temperature > 0) {
    token = draw_token(params, row, data, logits, greedy.values[0]);
  }
  if (Layout::is_leader(params.cols)) {
    store_index(params.tokens, row, token);
  }
}

}  // namespace kiln

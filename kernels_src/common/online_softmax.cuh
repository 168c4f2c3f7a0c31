// The online softmax of a warp's 16 rows takes their scores a tile at a time. It turns each into
// 2^(rate * (score - reference)), and keeps the rows' sums of those weights.
//
// A row's reference is a maximum that it has had. It moves only when a weight would pass 2^8, which after the
// first tile is rare. So most tiles need no exchange between lanes, and no rescaling of earlier results.
#pragma once

#include "common/fragments.cuh"
#include "common/log_sum_exp.cuh"

namespace kiln {

/// Says whether a reference is so large that its product with the rate is too coarse to subtract. It is then
/// subtracted from the scores themselves, as a shift, at the cost of one more instruction for each.
__device__ inline bool needs_shift(float reference, float rate) {
  return fabsf(reference * rate) > 1024 && reference != minus_infinity();
}

/// Stores a `pair` of a shift and a log_sum, such that a row's probabilities are exp(scale * (score - shift)
/// - log_sum). Its weights, relative to `reference`, add up to `sum`.
__device__ inline void store_statistics(float* pair, float reference, float sum, float rate) {
  const bool is_shifted = needs_shift(reference, rate);
  const float offset = is_shifted ? 0 : __fmul_rn(reference, rate);
  pair[0] = is_shifted ? reference : 0;
  pair[1] = (offset + ptx::log2(sum)) * (1 / log2_of_e());
}

/// Returns what to multiply a row's weights by. A row that is wholly hidden stays 0.
__device__ inline float reciprocal_of_sum(float sum) {
  return sum == 0 ? 0 : ptx::reciprocal(sum);
}

class OnlineSoftmax {
 public:
  /// Replaces the scores by their weights. A hidden score is minus infinity. `rate` must be positive.
  template <int Cols>
  __device__ void weigh(Sums<Cols>& scores, float rate) {
    has_moved_ = __any_sync(~0U, may_pass_limits(scores)) != 0;
    if (has_moved_) {
      move_references(scores, rate);
    }
    exponentiate(scores, rate);
  }

  /// Does as `weigh` for a first tile, which is sure to move the references.
  template <int Cols>
  __device__ void weigh_first(Sums<Cols>& scores, float rate) {
    move_references(scores, rate);
    exponentiate(scores, rate);
  }

  /// Brings what was made of earlier weights to the references of the latest.
  template <int Cols>
  __device__ void rescale(Sums<Cols>& results) const {
    if (has_moved_) {
      results.scale_rows(factors_);
    }
  }

  [[nodiscard]] __device__ float reference(int half) const { return references_[half]; }

  /// Returns the sum of a row's weights. The whole warp must call it.
  [[nodiscard]] __device__ float sum(int half) const {
    const float pair = sums_[half] + __shfl_xor_sync(~0U, sums_[half], 1);
    return pair + __shfl_xor_sync(~0U, pair, 2);
  }

 private:
  enum : int { largest_exponent = 8 };

  /// Floats that are not negative have the order of their bits, and Hopper finds the greatest of three
  /// integers in one instruction. A negative limit, which is rare, always counts as passed.
  template <int Cols>
  __device__ bool may_pass_limits(Sums<Cols>& scores) const {
    int highest[2] = {};
    scores.for_each(
        [&](float score, int half, int) { highest[half] = max(highest[half], __float_as_int(score)); });
    return highest[0] > __float_as_int(limits_[0]) || highest[1] > __float_as_int(limits_[1]);
  }

  template <int Cols>
  __device__ void move_references(Sums<Cols>& scores, float rate) {
    float highest[2] = {references_[0], references_[1]};
    scores.for_each([&](float score, int half, int) { highest[half] = fmaxf(highest[half], score); });

    float shifts[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float pair = fmaxf(highest[half], __shfl_xor_sync(~0U, highest[half], 1));
      const float reference = fmaxf(pair, __shfl_xor_sync(~0U, pair, 2));
      factors_.values[half] =
          reference == references_[half] ? 1 : fast_exp(references_[half] - reference, rate);
      sums_[half] *= factors_.values[half];
      references_[half] = reference;

      // A row that has a shift must come here for every tile.
      const bool is_shifted = needs_shift(reference, rate);
      shifts[half] = is_shifted ? reference : 0;
      offsets_[half] = is_shifted || reference == minus_infinity() ? 0 : __fmul_rn(reference, rate);
      limits_[half] = is_shifted
                          ? minus_infinity()
                          : fmaf(static_cast<float>(largest_exponent), ptx::reciprocal(rate), reference);
    }

    if (__any_sync(~0U, shifts[0] != 0 || shifts[1] != 0) != 0) {
      scores.for_each([&](float& score, int half, int) { score -= shifts[half]; });
    }
  }

  template <int Cols>
  __device__ void exponentiate(Sums<Cols>& scores, float rate) {
    scores.for_each([&](float& score, int half, int) {
      score = ptx::exp2(fmaf(score, rate, -offsets_[half]));
      sums_[half] += score;
    });
  }

  float references_[2] = {minus_infinity(), minus_infinity()};
  float limits_[2] = {minus_infinity(), minus_infinity()};  ///< the highest scores that move no reference
  float offsets_[2] = {};                                   ///< what is subtracted after the rate is applied
  float sums_[2] = {};                                      ///< of this lane's weights alone
  Floats<2> factors_;
  bool has_moved_ = false;
};

}  // namespace kiln

// These are the gradients of layer norm and RMS norm, where n is the normalised row and g = dy * weight:
//
//     layer:  dx = r * (g - mean(g) - n * mean(g * n)) + dsum      dweight = sum over rows of dy * n
//     RMS:    dx = r * (g - n * mean(g * n)) + dsum                dbias   = sum over rows of dy
#pragma once

#include "common/floats.cuh"
#include "common/status.cuh"
#include "common/types.cuh"
#include "norm/params.hpp"

namespace kiln {

/// Says how well n, which is (y - bias) / weight, can be recovered from a y of type S. Rounding moved y by up
/// to `rounding` times the larger of its magnitude and `smallest_normal`. An n that this may move by more
/// than `tolerance` counts as lost.
template <class S>
struct OutputPrecision;

template <>
struct OutputPrecision<f32> {
  static constexpr float rounding() { return 0x1p-24F; }
  static constexpr float smallest_normal() { return 0x1p-126F; }
  static constexpr float tolerance() { return 0x1p-10F; }
};

template <>
struct OutputPrecision<f16> {
  static constexpr float rounding() { return 0x1p-11F; }
  static constexpr float smallest_normal() { return 0x1p-14F; }
  static constexpr float tolerance() { return 0x1p-6F; }
};

template <>
struct OutputPrecision<bf16> {
  static constexpr float rounding() { return 0x1p-8F; }
  static constexpr float smallest_normal() { return 0x1p-126F; }
  static constexpr float tolerance() { return 0x1p-4F; }
};

/// Returns 1 / weight, or NaN if a column of y with this weight and bias has lost n.
template <class S, bool HasBias>
__device__ inline float inverse_weight(float weight, float bias) {
  using Precision = OutputPrecision<S>;
  constexpr float least_ratio = Precision::rounding() / Precision::tolerance();
  const float least = HasBias ? fmaf(fabsf(bias), least_ratio, Precision::smallest_normal() * least_ratio)
                              : Precision::smallest_normal() * least_ratio;

  // The hardware's reciprocal takes and gives normal numbers only.
  const bool holds_n = fabsf(weight) >= fmaxf(least, 0x1p-126F) && fabsf(weight) <= 0x1p126F;
  return holds_n ? ptx::reciprocal(weight) : not_a_number();
}

/// Computes the gradient formulas for one row. S, W, Y and X are the types of the saved tensor, of the
/// parameters, of dy, and of dx and dsum. `HasBias` says that a bias must be subtracted from the saved y.
template <Norm Kind, Saved From, class S, class W, class Y, class X, bool HasWeight, bool HasBias,
          bool HasDsum>
struct NormGradients {
  using SavedType = S;
  using Parameter = W;
  using Dy = Y;
  using Dx = X;
  enum : bool {
    is_centred = Kind == Norm::layer,
    from_output = From == Saved::output,
    has_mean = Kind == Norm::layer && From == Saved::input,
    has_weight = HasWeight,
    has_bias = HasBias,
    has_dsum = HasDsum,
  };

  template <int N>
  struct Terms {
    Floats<N> dy;
    Floats<N> g;
    Floats<N> n;
    Floats<N> unscaled_n;  ///< x - mean; from y, n itself

    /// Returns the sums of g and of g * n.
    __device__ Floats<2> sums() const { return {Kind == Norm::layer ? g.sum() : 0.0F, (g * n).sum()}; }
  };

  static constexpr float tolerance() { return OutputPrecision<S>::tolerance(); }

  /// Returns a chunk's terms. If y was saved, n is NaN in the columns that have lost it.
  template <int N>
  __device__ Terms<N> terms(const Floats<N>& dy, const Floats<N>& saved, const Floats<N>& weight,
                            const Floats<N>& bias) const {
    const Floats<N> n = saved.map([&](float value, int i) {
      if constexpr (From == Saved::input) {
        return has_mean ? fmaf(value - mean, r, shift) : value * r;
      } else if constexpr (HasWeight || HasBias) {
        return (value - bias.values[i]) *
               inverse_weight<S, HasBias>(HasWeight ? weight.values[i] : 1.0F, bias.values[i]);
      } else {
        return value;
      }
    });
    return {dy, HasWeight ? dy * weight : dy, n, From == Saved::input ? saved - mean : n};
  }

  /// Returns dx on the fast path, which has no shift. `means` are the row's means of `Terms::sums`.
  template <int N>
  __device__ Floats<N> dx(const Terms<N>& terms, const Floats<2>& means, const Floats<N>& dsum) const {
    // Scaling the mean once in place of each n saves an instruction an element.
    const float factor = From == Saved::input ? means.values[1] * r : means.values[1];
    const Floats<N> slopes = terms.g - means.values[0] - terms.unscaled_n * factor;
    return HasDsum ? slopes.multiply_add(Floats<N>::all(r), dsum) : slopes * r;
  }

  /// Says whether the saved mean is too coarse. Rounding it to f32 puts an error of 2^-24 * mean * r into n,
  /// which is below 7e-5 up to this limit.
  __device__ bool mean_dwarfs_spread() const { return fabsf(mean) * r > 1024; }

  /// Says whether the saved mean is too coarse, or so large that x - mean could overflow. The lower bound on
  /// r makes it true for any mean above 2^100. See `recentred`.
  __device__ bool needs_recentring() const {
    return has_mean && NormGradients{mean, fmaxf(r, 0x1p-90F)}.mean_dwarfs_spread();
  }

  /// Returns false if a term of `dx` is NaN or could overflow, or if r could bring back a g that underflowed.
  /// Such a row goes to `store_dx_in_f64`.
  __device__ bool suits_f32(const Floats<2>& means) const {
    return fabsf(means.values[0]) + fabsf(means.values[1]) < 0x1p80F && r < 0x1p23F;
  }

  // These are the row's statistics. If x was saved, n is (x - mean) * r + shift.
  float mean;
  float r;
  float shift = 0;
};

/// Returns what a column's dweight or dbias starts from.
template <class G>
__device__ inline float gradient_before(const NormBackwardParams& params, const void* gradient, i64 column) {
  return params.accumulates && gradient != nullptr ? to_float(static_cast<const G*>(gradient)[column]) : 0;
}

/// Stores a column's dweight and dbias, where they are wanted.
template <class G>
__device__ inline void store_parameter_gradients(const NormBackwardParams& params, i64 column,
                                                 const Floats<2>& sums) {
  const auto store = [&](void* gradient, float sum) {
    if (gradient != nullptr) {
      static_cast<G*>(gradient)[column] =
          from_float<G>(nan_unless_finite(sum) + gradient_before<G>(params, gradient, column));
    }
  };
  store(params.dweight, sums.values[0]);
  store(params.dbias, sums.values[1]);
}

}  // namespace kiln

// Layer norm and RMS norm, backward. With n the normalised row and g = dy * weight:
//
//     layer:  dx = r * (g - mean(g) - n * mean(g * n)) + dsum      dweight = sum over rows of dy * n
//     RMS:    dx = r * (g - n * mean(g * n)) + dsum                dbias   = sum over rows of dy
#pragma once

#include "common/floats.cuh"
#include "common/types.cuh"
#include "norm/params.hpp"

namespace kiln {

/// What a model fixes. S, W, Y and X are the types of the saved tensor, of the parameters, of dy, and of dx
/// and dsum. `HasBias` says that one has to be undone.
template <Norm Kind, Saved From, class S, class W, class Y, class X, bool HasWeight, bool HasBias,
          bool HasDsum>
struct NormGradients {
  using SavedType = S;
  using Parameter = W;
  using Dy = Y;
  using Dx = X;
  enum : bool {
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

    /// Of g and of g * n.
    __device__ Floats<2> sums() const { return {Kind == Norm::layer ? g.sum() : 0.0F, (g * n).sum()}; }
  };

  /// From y, n comes by a weight that is raised to `eps` in magnitude, and made positive if it is zero.
  template <int N>
  __device__ Terms<N> terms(const Floats<N>& dy, const Floats<N>& saved, const Floats<N>& weight,
                            const Floats<N>& bias) const {
    Floats<N> n = From == Saved::input ? (saved - mean) * r : saved - bias;
    if constexpr (From == Saved::output && HasWeight) {
      n = n * weight.map(
                  [&](float it, int) { return ptx::reciprocal(it < 0 ? fminf(it, -eps) : fmaxf(it, eps)); });
    }
    return {dy, HasWeight ? dy * weight : dy, n};
  }

  /// `means` are those of `Terms::sums` over the row.
  template <int N>
  __device__ Floats<N> dx(const Terms<N>& terms, const Floats<2>& means, const Floats<N>& dsum) const {
    const Floats<N> result = (terms.g - means.values[0] - terms.n * means.values[1]) * r;
    return HasDsum ? result + dsum : result;
  }

  // Of one row.
  float mean;
  float r;
  float eps;
};

/// Stores a column's dweight and dbias, where they are wanted.
template <class G>
__device__ inline void store_parameter_gradients(const NormBackwardParams& params, i64 column,
                                                 const Floats<2>& sums) {
  if (params.dweight != nullptr) {
    static_cast<G*>(params.dweight)[column] = from_float<G>(sums.values[0]);
  }
  if (params.dbias != nullptr) {
    static_cast<G*>(params.dbias)[column] = from_float<G>(sums.values[1]);
  }
}

}  // namespace kiln

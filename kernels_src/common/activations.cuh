// These functions compute the activations and their derivatives.
#pragma once

#include "common/activation_kind.hpp"
#include "common/sigmoid.cuh"

namespace kiln {

/// The tanh form of GELU is z sigmoid(z (a + b z^2)), which loses no digits where z is negative.
struct Gelu {
  static constexpr float a() { return 1.59576912160573071F; }
  static constexpr float b() { return 0.044715F * a(); }

  static __device__ float tanh_gate(float z) { return sigmoid(z * (a() + b() * z * z)); }

  /// Returns the normal distribution's tail beyond |z|, as 2 to the power of a polynomial. That takes half
  /// the instructions of `erff`. The polynomial is the minimax one for the tail's error, which is 2^-24, and
  /// falls for all |z|.
  static __device__ float erf_tail(float z) {
    constexpr float coefficients[] = {3.38375103e-5F,  -1.63816512e-4F, -1.82012242e-4F, 7.11139617e-3F,
                                      -5.25223389e-2F, -0.459201753F,   -1.15110576F,    -1};
    float power = -2.29806528e-6F;
#pragma unroll
    for (const float coefficient : coefficients) {
      power = fmaf(power, fabsf(z), coefficient);
    }
    return ptx::exp2(power);
  }

  static __device__ float erf_gate(float z) {
    const float tail = erf_tail(z);
    return z < 0 ? tail : 1 - tail;
  }

  // A z that has overflowed, or whose cube does, must not be multiplied by 0.
  static __device__ float clamped(float z) { return fminf(fmaxf(z, -100), 100); }
  static __device__ float gated(float z, float gate) { return fmaxf(z, -100) * gate; }
  static __device__ float erf_gated(float z) { return fmaf(-fminf(fabsf(z), 100), erf_tail(z), fmaxf(z, 0)); }

  static __device__ float tanh_derivative(float z) {
    const float gate = tanh_gate(z);
    const float near = clamped(z);
    return gate + gate * (1 - gate) * near * (a() + 3 * b() * near * near);
  }

  static __device__ float erf_derivative(float z) {
    return erf_gate(z) + clamped(z) * 0.398942280401432678F * fast_exp(-0.5F * z * z);
  }
};

template <int N>
__device__ inline Floats<N> activated(ActivationKind kind, const Floats<N>& z) {
  switch (kind) {
    case ActivationKind::relu:
      return z.map([](float it, int) { return it < 0 ? 0 : it; });
    case ActivationKind::gelu_tanh:
      return z.map([](float it, int) { return Gelu::gated(it, Gelu::tanh_gate(it)); });
    case ActivationKind::gelu_erf:
      return z.map([](float it, int) { return Gelu::erf_gated(it); });
    case ActivationKind::sigmoid:
      return z.map([](float it, int) { return sigmoid(it); });
    case ActivationKind::silu:
      return z.map([](float it, int) { return Gelu::gated(it, sigmoid(it)); });
    default:
      return z;
  }
}

/// Returns dy times the activation's derivative. `kept` is z for GELU and SiLU, and y for the other
/// activations.
template <int N>
__device__ inline Floats<N> times_derivative(ActivationKind kind, const Floats<N>& dy,
                                             const Floats<N>& kept) {
  switch (kind) {
    case ActivationKind::relu:
      return kept.map([&](float y, int i) { return y <= 0 ? 0 : dy.values[i]; });
    case ActivationKind::gelu_tanh:
      return dy * kept.map([](float z, int) { return Gelu::tanh_derivative(z); });
    case ActivationKind::gelu_erf:
      return dy * kept.map([](float z, int) { return Gelu::erf_derivative(z); });
    case ActivationKind::sigmoid:
      return dy * kept.map([](float y, int) { return y * (1 - y); });
    case ActivationKind::silu:
      return dy *
             kept.map([](float z, int) { return sigmoid(z) * (1 + Gelu::clamped(z) * (1 - sigmoid(z))); });
    default:
      return dy;
  }
}

}  // namespace kiln

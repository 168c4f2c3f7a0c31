// A formula of `map` can call these functions, beside those of CUDA.
#pragma once

#include "common/activations.cuh"

namespace kiln::formula {

using kiln::sigmoid;

__device__ inline float relu(float x) {
  return activated(ActivationKind::relu, Floats<1>{x}).values[0];
}

__device__ inline float silu(float x) {
  return activated(ActivationKind::silu, Floats<1>{x}).values[0];
}

__device__ inline float gelu(float x) {
  return activated(ActivationKind::gelu_erf, Floats<1>{x}).values[0];
}

__device__ inline float gelu_tanh(float x) {
  return activated(ActivationKind::gelu_tanh, Floats<1>{x}).values[0];
}

}  // namespace kiln::formula

// The last step of the kernels that multiply a few rows.
#pragma once

#include "common/activations.cuh"
#include "common/pack.cuh"
#include "dense/params.hpp"

namespace kiln {

/// Stores y = activation(z), and z = alpha * sum + bias if that is wanted, for one row of x and one output.
template <class Y>
__device__ inline void store_layer_result(const MatrixVectorParams& params, i64 vector, i64 output, float sum,
                                          const Floats<1>& bias) {
  const Floats<1> z = Floats<1>{params.alpha * sum} + bias;
  store_rounded<Y>(params.y.data, params.y.at(0, vector, output), activated(params.activation, z));
  if (params.z.data != nullptr) {
    store_rounded<Y>(params.z.data, params.z.at(0, vector, output), z);
  }
}

}  // namespace kiln

#pragma once

#include "common/log_sum_exp.cuh"

namespace kiln {

__device__ inline float sigmoid(float z) {
  return ptx::reciprocal(1 + fast_exp(-z));
}

}  // namespace kiln

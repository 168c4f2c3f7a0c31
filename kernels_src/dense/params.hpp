// The host passes these parameters to the dense layers' kernels, and both compile this file.
#pragma once

#include "common/activation_kind.hpp"
#include "common/tile_params.hpp"

namespace kiln {

enum : int {
  max_vectors = 8,
  max_vector_threads = 128,
  max_few_rows = 16,
  few_rows_outputs = 16,       ///< of one block
  few_rows_step_columns = 32,  ///< a warp multiplies so many at once
  max_few_rows_threads = 512,
  decode_resident_threads = 1024,  ///< on each multiprocessor, which leaves each 64 registers
  bias_sum_threads = 256,
  bias_sum_depth = 32,
};

struct ActivateParams {
  Tiling tiling;
  Strided<const void> x;  ///< zeros if null
  Strided<void> y;
  const void* bias;  ///< zeros if null
  float factor;
  ActivationKind activation;
};

struct FinishParams {
  Tiling tiling;
  Strided<const void> sums;
  Strided<void> y;
  Strided<void> z;   ///< optional
  const void* bias;  ///< optional
  float beta;        ///< y is not read if this is 0
  ActivationKind activation;
};

struct SlopeParams {
  Tiling tiling;
  Strided<const void> dy;
  Strided<const void> kept;  ///< z for GELU, and otherwise y
  Strided<void> dz;          ///< optional
  float* partials;           ///< optional: for each band, the sum of dz in each column
  long long cols;
  ActivationKind activation;
};

struct BiasSumParams {
  const float* partials;
  long long bands;
  long long cols;
  void* dbias;
  bool accumulates;
};

struct MatrixVectorParams {
  Strided<const void> x;
  Strided<const void> weight;
  const void* bias;  ///< optional
  Strided<void> y;
  Strided<void> z;  ///< optional
  long long inputs;
  long long outputs;
  int vectors;
  float alpha;
  ActivationKind activation;
};

enum class DecodeNorm : unsigned char { none, rms, layer };

struct DecodeLinearParams {
  Strided<const void> x;
  Strided<const void> weight;
  Strided<const void> gate;
  Strided<const void> residual;  ///< optional
  Strided<void> y;
  const void* bias;  ///< optional
  const void* norm_weight;
  const void* norm_bias;
  long long outputs;
  float eps;
  ActivationKind activation;
};

}  // namespace kiln

// The host passes these parameters to the dense layers' kernels, and both compile this file.
#pragma once

#include "common/activation_kind.hpp"
#include "common/tile_params.hpp"

namespace kiln {

enum : int {
  max_vectors = 8,
  max_vector_threads = 128,
  max_few_rows = 16,
  few_rows_outputs = 16,        ///< of one block
  few_rows_step_bytes = 128,    ///< of each row, which a warp multiplies at once
  few_rows_ring_bytes = 12288,  ///< the shared memory of one warp
  max_few_rows_threads = 256,
  max_odd_rows_threads = 512,
  layer_threads = 384,
  layer_tile_rows = 128,
  layer_cluster_blocks = 2,
  decode_resident_threads = 1024,  ///< on each multiprocessor, which leaves each 64 registers
  bias_sum_threads = 256,
  bias_sum_depth = 32,
};

/// Returns the columns that a warp loads at once from unaligned rows. With two `groups` of 8 rows of x, the
/// registers hold only half as many.
constexpr int odd_run_columns(int groups) {
  return 128 / groups;
}

/// Returns how many steps of a large layer fit in shared memory, if its tiles have so many `cols`.
constexpr int layer_stages(int cols) {
  return 1680 / (layer_tile_rows + cols);
}

/// Counts those stages, a panel of results for each of 8 warps, and the barriers.
constexpr int layer_shared_bytes(int cols) {
  return (layer_stages(cols) * (layer_tile_rows + cols) + 8 * 16) * 128 + 1024;
}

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

struct LayerParams {
  const void* bias;  ///< optional
  int outputs;
  int steps;            ///< of 64 inputs each
  unsigned tiles_down;  ///< counts those of whole clusters
  unsigned tiles_across;
  ActivationKind activation;
  bool stores_z;
};

template <class Map>
struct LayerMapsOf {
  Map x;
  Map weight;
  Map y;
  Map z;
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

// The kernels for up to 16 rows of x share these parts. They compute y = activation(alpha * x weight' +
// bias), where reading the weights takes all the time.
//
// A block has 16 rows of the weights, and its warps take runs of their columns in turn. A product does not
// depend on the order of its columns, so a thread hands the tensor cores whole packs, as they lie in memory.
#pragma once

#include "common/fragments.cuh"
#include "common/ptx_matrix.cuh"
#include "dense/layer_result.cuh"

namespace kiln {

enum : int {
  pack_columns = 8,
  row_lanes = 4,  ///< so many lanes of a warp share a row of a tensor core's tile
};

/// Returns a row of a block's operands, which are its weights and then x. Rows past the last one repeat the
/// last.
template <class T>
__device__ inline const T* operand_row(const MatrixVectorParams& params, int row) {
  const i64 output = min(i64{blockIdx.x} * few_rows_outputs + row, params.outputs - 1);
  return row < few_rows_outputs ? static_cast<const T*>(params.weight.data) + params.weight.at(0, output, 0)
                                : static_cast<const T*>(params.x.data) +
                                      params.x.at(0, min(row - few_rows_outputs, params.vectors - 1), 0);
}

/// Holds a warp's sums of 16-bit products, for `Groups` times 8 rows of x.
template <class T, int Groups>
class TensorCoreSums {
 public:
  /// Holds the packs that one lane gives to a step. Pack i is from row `8 * i + lane / 4` of the operands.
  using Packs = Pack<T, pack_columns>[2 + Groups];

  __device__ void add(const Packs& packs) {
    const auto& upper = packs[0].words;
    const auto& lower = packs[1].words;
#pragma unroll
    for (int group = 0; group < Groups; ++group) {
#pragma unroll
      for (int i = 0; i < 4; i += 2) {
        const unsigned weights[] = {upper[i], lower[i], upper[i + 1], lower[i + 1]};
        ptx::multiply_tiles<IsBf16<T>::value>(sums_[group], weights, packs[2 + group].words + i);
      }
    }
  }

  /// Writes the sums at [vector, output].
  __device__ void store(float* all) const {
#pragma unroll
    for (int i = 0; i < 4 * Groups; ++i) {
      const int vector = i / 4 * 8 + fragment_col() + i % 2;
      all[vector * few_rows_outputs + fragment_row(i % 4 / 2)] = sums_[i / 4][i % 4];
    }
  }

 private:
  float sums_[Groups][4] = {};
};

/// Adds up the warps' sums, which lie `stride` apart in shared memory, and stores the block's results.
template <class Y, class Bias>
__device__ inline void finish_few_rows(const MatrixVectorParams& params, const float* warp_sums, int stride) {
  __syncthreads();
  for (unsigned result = threadIdx.x; result < params.vectors * few_rows_outputs; result += blockDim.x) {
    const i64 output = i64{blockIdx.x} * few_rows_outputs + result % few_rows_outputs;
    if (output < params.outputs) {
      const Pack<Bias, 1> bias = load_or_zeros<1, Bias>(params.bias, output);
      float total = 0;
      for (unsigned warp = 0; warp < blockDim.x / warp_size; ++warp) {
        total += warp_sums[warp * stride + result];
      }
      store_layer_result<Y>(params, result / few_rows_outputs, output, total, bias.to_floats());
    }
  }
}

}  // namespace kiln

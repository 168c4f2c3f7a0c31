// Adds up the partial sums that another kernel's teams left, in a fixed order, which atomics would not have.
//
// A block owns 32 columns of the output `blockIdx.y`. Its warps take the rows in turn, and then add up their
// totals through shared memory.
#include "common/column_sum_params.hpp"
#include "common/types.cuh"

namespace kiln {

template <class Output>
__global__ void __launch_bounds__(column_sum_lanes* column_sum_lanes)
    column_sum(const ColumnSumParams params) {
  __shared__ float totals[column_sum_lanes][column_sum_lanes];
  auto* const output = static_cast<Output*>(blockIdx.y == 0 ? params.first_output : params.second_output);
  const i64 column = static_cast<i64>(blockIdx.x) * column_sum_lanes + threadIdx.x;
  const bool wanted = output != nullptr && column < params.cols;

  float total = 0;
  if (wanted) {
    const float* const partials = params.partials + blockIdx.y * params.rows * params.cols + column;
#pragma unroll 8
    for (i64 row = threadIdx.y; row < params.rows; row += blockDim.y) {
      total += partials[row * params.cols];
    }
  }
  totals[threadIdx.y][threadIdx.x] = total;
  __syncthreads();

  if (wanted && threadIdx.y == 0) {
#pragma unroll 8
    for (unsigned warp = 1; warp < blockDim.y; ++warp) {
      total += totals[warp][threadIdx.x];
    }
    output[column] = from_float<Output>(total);
  }
}

}  // namespace kiln

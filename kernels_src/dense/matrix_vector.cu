// This kernel computes y = activation(alpha * x weight' + bias) for a few rows of x, where reading the
// weights takes all the time.
//
// A block has a few rows of the weights, and its threads take their packs in turn. Each starts all the loads
// of a round before it uses any. x comes from the L1 cache, and is converted once for all those rows.
#include "common/pack.cuh"
#include "common/reduce.cuh"
#include "dense/layer_result.cuh"

namespace kiln {

/// Returns this thread's part of each dot product, at [vector * Outputs + output]. Rows past the last one
/// repeat the last.
template <class T, int N, int Vectors, int Outputs, int Unroll>
__device__ inline Floats<Vectors * Outputs> partial_products(const MatrixVectorParams& params,
                                                             i64 first_output) {
  Floats<Vectors * Outputs> sums{};
  const auto x_stride = static_cast<int>(params.x.stride);  // A matmul's strides fit in an int.
  const i64 step = i64{blockDim.x} * N;
  for (i64 first = i64{threadIdx.x} * N; first < params.inputs; first += Unroll * step) {
    Pack<T, N> weights[Unroll][Outputs];
#pragma unroll
    for (int i = 0; i < Unroll * Outputs; ++i) {
      const i64 column = min(first + i / Outputs * step, params.inputs - N);
      const i64 output = min(first_output + i % Outputs, params.outputs - 1);
      weights[i / Outputs][i % Outputs] =
          Pack<T, N>::load(static_cast<const T*>(params.weight.data) + params.weight.at(0, output, column));
    }

#pragma unroll
    for (int i = 0; i < Unroll * Vectors; ++i) {
      const int vector = i % Vectors;
      const i64 column = first + i / Vectors * step;
      // The first pack needs no test, but with the most vectors that keeps the weights' loads together.
      if ((i < Vectors && Vectors < max_vectors) || column < params.inputs) {
        const T* const row =
            static_cast<const T*>(params.x.data) + x_stride * i64{min(vector, params.vectors - 1)};
        const Floats<N> x = Pack<T, N>::load(row + column).to_floats();
#pragma unroll
        for (int output = 0; output < Outputs; ++output) {
          float& sum = sums.values[vector * Outputs + output];
          sum = x.dot(weights[i / Vectors][output].to_floats(), sum);
        }
      }
    }
  }
  return sums;
}

template <class T, class Y, class Bias, int N, int Vectors, int Outputs, int Unroll>
__global__ void __launch_bounds__(max_vector_threads) matrix_vector(const MatrixVectorParams params) {
  ptx::await_previous_kernel();
  constexpr int results = Vectors * Outputs;
  const i64 first_output = i64{blockIdx.x} * Outputs;
  const int vector = static_cast<int>(threadIdx.x) / Outputs;
  const i64 output = first_output + threadIdx.x % Outputs;

  // The bias is on its way during the products, where that costs them no register that they need.
  constexpr bool is_bias_early = Vectors == 1 && N > 1;
  const auto load_bias = [&] { return load_or_zeros<1, Bias>(params.bias, min(output, params.outputs - 1)); };
  const auto early_bias = is_bias_early ? load_bias() : Pack<Bias, 1>();
  const float warp_total =
      scattered_sums(partial_products<T, N, Vectors, Outputs, Unroll>(params, first_output));

  __shared__ float totals[max_vector_threads];
  totals[threadIdx.x] = warp_total;
  __syncthreads();

  if (vector >= params.vectors || output >= params.outputs) {
    return;
  }
  float total = 0;
  for (unsigned i = threadIdx.x * (warp_size / results); i < blockDim.x; i += warp_size) {
    total += totals[i];
  }

  store_layer_result<Y>(params, vector, output, total,
                        (is_bias_early ? early_bias : load_bias()).to_floats());
}

}  // namespace kiln

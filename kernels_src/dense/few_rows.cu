// This kernel computes y = activation(alpha * x weight' + bias) for up to 16 rows of a 16-bit x, on the
// tensor cores of sm_80 and later. Reading the weights takes all the time.
//
// A block has 16 rows of the weights, and its warps take runs of their columns in turn. A product does not
// depend on the order of its columns, so a thread hands the tensor cores whole packs, straight from memory.
#include "common/pack.cuh"
#include "common/ptx_matrix.cuh"
#include "common/reduce.cuh"
#include "dense/layer_result.cuh"

namespace kiln {

enum : int {
  pack_columns = 8,
  row_lanes = few_rows_step_columns / pack_columns,  ///< so many lanes of a warp share a row of a tile
};

/// Holds the packs that one lane gives to a step: two of the weights, and one for each 8 rows of x.
template <class T, int Groups>
struct Operands {
  Pack<T, pack_columns> packs[2 + Groups];

  __device__ void multiply_into(float (&sums)[Groups][4]) const {
    const auto& upper = packs[0].words;
    const auto& lower = packs[1].words;
#pragma unroll
    for (int group = 0; group < Groups; ++group) {
      const auto& x = packs[2 + group].words;
#pragma unroll
      for (int i = 0; i < 4; i += 2) {
        const unsigned weights[] = {upper[i], lower[i], upper[i + 1], lower[i + 1]};
        ptx::multiply_tiles<IsBf16<T>::value>(sums[group], weights, x + i);
      }
    }
  }
};

/// Holds the rows from which one lane loads its `Operands`. Rows past the last one repeat the last.
template <class T, int Groups>
struct OperandRows {
  using RowPack = Pack<T, pack_columns>;

  const T* rows[2 + Groups];

  __device__ OperandRows(const MatrixVectorParams& params, i64 first_output) {
    const int row = static_cast<int>(threadIdx.x) % warp_size / row_lanes;
#pragma unroll
    for (int i = 0; i < 2 + Groups; ++i) {
      rows[i] = i < 2 ? static_cast<const T*>(params.weight.data) +
                            params.weight.at(0, min(first_output + row + i64{8} * i, params.outputs - 1), 0)
                      : static_cast<const T*>(params.x.data) +
                            params.x.at(0, min(row + 8 * (i - 2), params.vectors - 1), 0);
    }
  }

  /// Loads the packs at `column`, or zeros unless `is_wanted`. An unaligned pack must have neighbours.
  template <bool IsAligned>
  __device__ Operands<T, Groups> load(i64 column, bool is_wanted) const {
    Operands<T, Groups> operands{};
#pragma unroll
    for (int i = 0; i < 2 + Groups; ++i) {
      if (is_wanted) {
        operands.packs[i] = IsAligned
                                ? RowPack::load(rows[i] + column)
                                : RowPack::load_unaligned(rows[i] + column, RowPack::misalignment(rows[i]));
      }
    }
    return operands;
  }

  /// Loads the packs at `column` an element at a time, with zeros from the column `end` on.
  __device__ Operands<T, Groups> load_edge(i64 column, i64 end) const {
    Operands<T, Groups> operands;
#pragma unroll
    for (int i = 0; i < 2 + Groups; ++i) {
      operands.packs[i] = RowPack::round(Floats<pack_columns>().map(
          [&](float, int j) { return column + j < end ? to_float(rows[i][column + j]) : 0.0F; }));
    }
    return operands;
  }
};

/// Adds this warp's part of the products to `sums`.
template <class T, bool IsAligned, int Groups, int Unroll>
__device__ inline void multiply_columns(const MatrixVectorParams& params, i64 first_output,
                                        float (&sums)[Groups][4]) {
  const OperandRows<T, Groups> rows(params, first_output);
  const int lane_column = static_cast<int>(threadIdx.x) % row_lanes * pack_columns;

  // An unaligned row's first pack and last two lack a neighbour, and are left to one step of the last warp.
  const i64 begin = IsAligned ? 0 : pack_columns;
  const i64 end = IsAligned ? params.inputs : max(begin, (params.inputs / pack_columns - 1) * pack_columns);
  if (!IsAligned && threadIdx.x >= blockDim.x - warp_size) {
    rows.load_edge(lane_column == 0 ? 0 : end + lane_column - pack_columns, params.inputs)
        .multiply_into(sums);
  }

  constexpr int run_columns = Unroll * few_rows_step_columns;
  const i64 stride = i64{blockDim.x / warp_size} * run_columns;
  for (i64 run = begin + i64{threadIdx.x / warp_size} * run_columns; run < end; run += stride) {
    Operands<T, Groups> steps[Unroll];
#pragma unroll
    for (int i = 0; i < Unroll; ++i) {
      const i64 column = run + i64{i} * few_rows_step_columns + lane_column;
      steps[i] = rows.template load<IsAligned>(column, column < end);
    }
    ptx::keep_loads_above();

#pragma unroll
    for (int i = 0; i < Unroll; ++i) {
      steps[i].multiply_into(sums);
    }
  }
}

template <class T, class Y, class Bias, bool IsAligned, int Groups, int Unroll>
__global__ void __launch_bounds__(max_few_rows_threads) few_rows(const MatrixVectorParams params) {
  // The weights of each warp's first run come into L2 while the previous kernel ends.
  const i64 first_output = i64{blockIdx.x} * few_rows_outputs;
  const i64 column = i64{threadIdx.x / few_rows_outputs} * Unroll * few_rows_step_columns / 2;
  ptx::prefetch(static_cast<const T*>(params.weight.data) +
                params.weight.at(0, min(first_output + threadIdx.x % few_rows_outputs, params.outputs - 1),
                                 min(column, params.inputs - 1)));
  ptx::await_previous_kernel();

  float sums[Groups][4] = {};
  multiply_columns<T, IsAligned, Groups, Unroll>(params, first_output, sums);

  constexpr int results = 8 * Groups * few_rows_outputs;
  __shared__ float warp_sums[max_few_rows_threads / warp_size][results];
  const int lane = static_cast<int>(threadIdx.x) % warp_size;
#pragma unroll
  for (int i = 0; i < 4 * Groups; ++i) {
    const int vector = i / 4 * 8 + lane % row_lanes * 2 + i % 2;
    const int output = i % 4 / 2 * 8 + lane / row_lanes;
    warp_sums[threadIdx.x / warp_size][vector * few_rows_outputs + output] = sums[i / 4][i % 4];
  }
  __syncthreads();

  for (unsigned result = threadIdx.x; result < params.vectors * few_rows_outputs; result += blockDim.x) {
    if (const i64 output = first_output + result % few_rows_outputs; output < params.outputs) {
      const Pack<Bias, 1> bias = load_or_zeros<1, Bias>(params.bias, output);
      float total = 0;
      for (unsigned warp = 0; warp < blockDim.x / warp_size; ++warp) {
        total += warp_sums[warp][result];
      }
      store_layer_result<Y>(params, result / few_rows_outputs, output, total, bias.to_floats());
    }
  }
}

}  // namespace kiln

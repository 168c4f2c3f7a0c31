// This kernel multiplies a few 16-bit rows (dense/few_rows.cuh) that are not aligned, on sm_80 and later. It
// shifts their packs into place in the registers.
#include "dense/few_rows.cuh"

namespace kiln {

/// Holds the rows from which one lane loads its packs.
template <class T, int Groups>
class OddRows {
 public:
  using Packs = typename TensorCoreSums<T, Groups>::Packs;

  __device__ explicit OddRows(const MatrixVectorParams& params) {
#pragma unroll
    for (int i = 0; i < 2 + Groups; ++i) {
      rows_[i] = operand_row<T>(params, 8 * i + lane_index() / row_lanes);
    }
  }

  /// Loads the packs at `column`, which must have neighbours, or zeros unless `is_wanted`.
  __device__ void load(Packs& packs, i64 column, bool is_wanted) const {
#pragma unroll
    for (int i = 0; i < 2 + Groups; ++i) {
      packs[i] =
          is_wanted ? RowPack::load_unaligned(rows_[i] + column, RowPack::misalignment(rows_[i])) : RowPack();
    }
  }

  /// Loads the packs at `column` an element at a time, with zeros from the column `end` on.
  __device__ void load_edge(Packs& packs, i64 column, i64 end) const {
#pragma unroll
    for (int i = 0; i < 2 + Groups; ++i) {
      packs[i] = RowPack::round(Floats<pack_columns>().map(
          [&](float, int j) { return column + j < end ? to_float(rows_[i][column + j]) : 0.0F; }));
    }
  }

 private:
  using RowPack = Pack<T, pack_columns>;

  const T* rows_[2 + Groups];
};

template <class T, class Y, class Bias, int Groups>
__global__ void __launch_bounds__(max_odd_rows_threads) few_odd_rows(const MatrixVectorParams params) {
  constexpr int run_columns = odd_run_columns(Groups);
  constexpr int step_columns = row_lanes * pack_columns;

  // The weights of each warp's first run come into L2 while the previous kernel ends.
  ptx::prefetch(operand_row<T>(params, static_cast<int>(threadIdx.x % few_rows_outputs)) +
                min(i64{threadIdx.x / few_rows_outputs} * run_columns / 2, params.inputs - 1));
  ptx::await_previous_kernel();

  const OddRows<T, Groups> rows(params);
  const int lane_column = lane_index() % row_lanes * pack_columns;
  TensorCoreSums<T, Groups> sums;
  typename OddRows<T, Groups>::Packs steps[run_columns / step_columns];

  // A row's first pack and last two lack a neighbour, and are left to one step of the last warp.
  const i64 end = max(params.inputs / pack_columns - 1, 1LL) * pack_columns;
  if (threadIdx.x >= blockDim.x - warp_size) {
    rows.load_edge(steps[0], lane_column == 0 ? 0 : end + lane_column - pack_columns, params.inputs);
    sums.add(steps[0]);
  }

  const i64 stride = i64{blockDim.x / warp_size} * run_columns;
  for (i64 run = pack_columns + i64{threadIdx.x / warp_size} * run_columns; run < end; run += stride) {
#pragma unroll
    for (int i = 0; i < run_columns / step_columns; ++i) {
      const i64 column = run + i64{i} * step_columns + lane_column;
      rows.load(steps[i], column, column < end);
    }
    ptx::keep_loads_above();

#pragma unroll
    for (const auto& step : steps) {
      sums.add(step);
    }
  }

  constexpr int results = 8 * Groups * few_rows_outputs;
  __shared__ float warp_sums[max_odd_rows_threads / warp_size * results];
  sums.store(warp_sums + threadIdx.x / warp_size * results);
  finish_few_rows<Y, Bias>(params, warp_sums, results);
}

}  // namespace kiln

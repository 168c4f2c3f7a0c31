// This kernel multiplies a few aligned rows (dense/few_rows.cuh), on sm_80 and later. Each warp streams its
// columns through a ring of its own in shared memory, so its loads go on while it multiplies.
#include "common/reduce.cuh"
#include "common/shared_memory.cuh"
#include "dense/few_rows.cuh"

namespace kiln {

enum : int { step_packs = few_rows_step_bytes / 16 };

/// Holds one cache line of each of a block's operands.
template <class T, int Groups>
struct OperandStep {
  enum : int { rows = few_rows_outputs + 8 * Groups, pack_size = 16 / sizeof(T) };

  /// Odd rows have their halves swapped, so that the tensor cores' loads of two rows use all banks.
  __device__ T* at(int row, int pack) { return packs[row][pack ^ row % 2 * (step_packs / 2)]; }
  __device__ Pack<T, pack_size> load(int row, int pack) { return Pack<T, pack_size>::load(at(row, pack)); }

  T packs[rows][step_packs][pack_size];
};

template <class T, int Groups>
struct StepSums : TensorCoreSums<T, Groups> {
  __device__ void add_step(OperandStep<T, Groups>& step) {
#pragma unroll
    for (int first = 0; first < step_packs; first += row_lanes) {
      typename TensorCoreSums<T, Groups>::Packs packs;
#pragma unroll
      for (int i = 0; i < 2 + Groups; ++i) {
        packs[i] = step.load(8 * i + lane_index() / row_lanes, first + lane_index() % row_lanes);
      }
      this->add(packs);
    }
  }
};

/// Tensor cores would round f32. Here each quarter of the warp has 8 rows of x and a few outputs, and each of
/// its lanes one pack of a step.
template <int Groups>
class StepSums<f32, Groups> {
 public:
  __device__ void add_step(OperandStep<f32, Groups>& step) {
    const int pack = lane_index() % step_packs;
    Floats<4> x[8];
#pragma unroll
    for (int vector = 0; vector < 8; ++vector) {
      x[vector] = step.load(few_rows_outputs + first_vector() + vector, pack).to_floats();
    }
#pragma unroll
    for (int output = 0; output < outputs; ++output) {
      const Floats<4> weights = step.load(first_output() + output, pack).to_floats();
      sums_[output] = sums_[output].map([&](float sum, int vector) { return x[vector].dot(weights, sum); });
    }
  }

  /// Writes the sums at [vector, output].
  __device__ void store(float* all) const {
    const int vector = first_vector() + lane_index() % step_packs;
#pragma unroll
    for (int output = 0; output < outputs; ++output) {
      all[vector * few_rows_outputs + first_output() + output] = scattered_sums<8, step_packs>(sums_[output]);
    }
  }

 private:
  enum : int { outputs = 4 * Groups };

  static __device__ int first_vector() { return lane_index() / step_packs % Groups * 8; }
  static __device__ int first_output() { return lane_index() / step_packs / Groups * outputs; }

  Floats<8> sums_[outputs] = {};
};

template <class T, class Y, class Bias, int Groups>
__global__ void __launch_bounds__(max_few_rows_threads, 2) few_rows(const MatrixVectorParams params) {
  using Step = OperandStep<T, Groups>;
  constexpr int stages = few_rows_ring_bytes / sizeof(Step);
  constexpr int pass_rows = warp_size / step_packs;
  constexpr int step_columns = step_packs * Step::pack_size;
  const int warp = static_cast<int>(threadIdx.x / warp_size);
  const i64 stride = i64{blockDim.x / warp_size} * step_columns;
  const i64 first = i64{warp} * step_columns;
  Step* const rings = SharedMemory().take<Step>(0);
  Step* const ring = rings + warp * stages;

  // The weights of the first steps come into L2 while the previous kernel ends.
  ptx::prefetch(operand_row<T>(params, lane_index() % few_rows_outputs) +
                min(first + lane_index() / few_rows_outputs * stride, params.inputs - 1));

  const int own_row = lane_index() / step_packs;
  const int own_pack = lane_index() % step_packs;
  const T* rows[Step::rows / pass_rows];
#pragma unroll
  for (int i = 0; i < Step::rows / pass_rows; ++i) {
    rows[i] = operand_row<T>(params, i * pass_rows + own_row);
  }
  const auto fetch = [&](i64 start, Step& step) {
    if (start < params.inputs) {
      const i64 column = start + own_pack * Step::pack_size;
#pragma unroll
      for (int i = 0; i < Step::rows / pass_rows; ++i) {
        // Loading the last row of x many times would crowd the few cache lines that it has.
        const int row = i * pass_rows + own_row;
        ptx::copy_or_zero(step.at(row, own_pack), rows[i] + column,
                          column < params.inputs &&
                              (i < few_rows_outputs / pass_rows || row < few_rows_outputs + params.vectors));
      }
    }
    ptx::close_copy_group();
  };

  ptx::await_previous_kernel();
#pragma unroll
  for (int stage = 0; stage < stages - 1; ++stage) {
    fetch(first + stage * stride, ring[stage]);
  }

  StepSums<T, Groups> sums;
  int free = stages - 1;
  for (i64 start = first; start < params.inputs; start += stride) {
    ptx::await_copies<stages - 2>();
    __syncwarp();
    fetch(start + (stages - 1) * stride, ring[free]);
    free = free == stages - 1 ? 0 : free + 1;
    sums.add_step(ring[free]);
  }

  __syncwarp();
  sums.store(reinterpret_cast<float*>(ring));
  finish_few_rows<Y, Bias>(params, reinterpret_cast<float*>(rings), few_rows_ring_bytes / sizeof(float));
}

}  // namespace kiln

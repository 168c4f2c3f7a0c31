#include "ops/dense/few_rows.hpp"

#include <algorithm>
#include <bit>
#include <tuple>

#include "dense/params.hpp"
#include "ops/common/row_plan.hpp"
#include "ops/common/shipped.hpp"

namespace kiln::ops {
namespace {

constexpr KernelFile matrix_vector_file = shipped_file("dense/matrix_vector.cu");
constexpr KernelFile few_rows_file = shipped_file("dense/few_rows.cu");
constexpr KernelFile few_odd_rows_file = shipped_file("dense/few_odd_rows.cu");

enum class RowsKernel : std::uint8_t { matrix_vector, few_rows, few_odd_rows };

struct FewRows {
  DType dtype;
  bool is_aligned;
  std::int64_t rows;
  std::int64_t inputs = max_matmul_extent;
  std::int64_t outputs = 1;

  static FewRows of(const Matmul& it) {
    return {it.b.dtype, pack_size_of({&it.a, &it.b}) > 1, it.c.rows(), it.a.cols(), it.c.cols()};
  }

  [[nodiscard]] RowsKernel kernel_on(const Gpu& gpu) const {
    // A block of `matrix_vector` has too little to do with one short row.
    constexpr std::int64_t short_row = 2048;
    const bool has_enough_rows =
        dtype == DType::f32 ? rows > 2 : rows > 1 || (is_aligned && inputs <= short_row);
    if (gpu.major < 8 || !has_enough_rows || (dtype == DType::f32 && !is_aligned)) {
      return RowsKernel::matrix_vector;
    }
    return is_aligned ? RowsKernel::few_rows : RowsKernel::few_odd_rows;
  }

  /// Returns how many times 8 rows of x the kernels other than `matrix_vector` take.
  [[nodiscard]] int groups() const { return rows > max_few_rows / 2 ? 2 : 1; }
  [[nodiscard]] std::int64_t blocks() const { return divide_up(outputs, few_rows_outputs); }
};

Plan plan_matrix_vector(const DenseTypes& types, const FewRows& it) {
  // In f32, the kernel for 8 rows beats that for 4.
  const int most_vectors = it.dtype == DType::f32 ? max_vectors : 4;
  const int vectors = it.rows > 2 ? most_vectors : static_cast<int>(it.rows);
  const int pack_size = it.is_aligned ? pack_size_for({it.dtype}) : 1;

  // A block has a few rows of the weight, and a thread loads `unroll` packs of each at once.
  const int block_outputs = vectors > 2 ? 4 : 2;
  const int unroll = (pack_size > 1 ? 8 : 16) / block_outputs;
  const std::int64_t warps = divide_up(it.inputs, std::int64_t{warp_size} * pack_size * unroll);
  return {{matrix_vector_file, "kiln::matrix_vector", types.factors, types.result, types.bias, pack_size,
           vectors, block_outputs, unroll},
          {.grid = divide_up(it.outputs, block_outputs),
           .block = std::clamp<std::int64_t>(warps * warp_size, warp_size, max_vector_threads)}};
}

Plan plan_aligned_rows(const DenseTypes& types, const FewRows& it, const Gpu& gpu) {
  // A multiprocessor has room for 16 warps. Three blocks on each should all run at once, and many short ones
  // should leave each warp enough steps to fill its ring.
  constexpr std::int64_t few_steps = 32;
  const std::int64_t steps =
      divide_up(it.inputs * static_cast<std::int64_t>(size_of(it.dtype)), few_rows_step_bytes);
  const std::int64_t sharers = divide_up(it.blocks(), gpu.multiprocessors);
  std::int64_t warps = int{max_few_rows_threads} / warp_size;
  if (sharers == 3) {
    warps = 5;
  } else if (sharers > 3 && steps < few_steps) {
    warps = 4;
  }
  warps = std::clamp<std::int64_t>(steps, 1, warps);
  return {{few_rows_file, "kiln::few_rows", types.factors, types.result, types.bias, it.groups()},
          {.grid = it.blocks(),
           .block = warps * warp_size,
           .shared_bytes = static_cast<std::size_t>(warps * few_rows_ring_bytes)}};
}

Plan plan_odd_rows(const DenseTypes& types, const FewRows& it, const Gpu& gpu) {
  // On an H200, 16 warps to a multiprocessor keep the memory busy.
  const auto to_fill = static_cast<std::int64_t>(
      std::bit_floor<std::uint64_t>(std::int64_t{16} * gpu.multiprocessors / it.blocks()));
  const std::int64_t with_work =
      std::max<std::int64_t>(divide_up(it.inputs, odd_run_columns(it.groups())), 1);
  const std::int64_t warps = std::clamp<std::int64_t>(to_fill, 4, int{max_odd_rows_threads} / warp_size);
  return {{few_odd_rows_file, "kiln::few_odd_rows", types.factors, types.result, types.bias, it.groups()},
          {.grid = it.blocks(), .block = std::min(warps, with_work) * warp_size}};
}

Plan plan_few_rows(const DenseTypes& types, const FewRows& it, const Gpu& gpu) {
  switch (it.kernel_on(gpu)) {
    case RowsKernel::few_rows:
      return plan_aligned_rows(types, it, gpu);
    case RowsKernel::few_odd_rows:
      return plan_odd_rows(types, it, gpu);
    default:
      return plan_matrix_vector(types, it);
  }
}

}  // namespace

std::vector<KernelName> few_rows_kernels(const DenseTypes& types, const Gpu& gpu) {
  std::vector<KernelName> all;
  for (const bool is_aligned : {true, false}) {
    for (const std::int64_t rows : {1, 2, 4, int{max_few_rows}}) {
      const KernelName kernel = plan_few_rows(types, {types.factors, is_aligned, rows}, gpu).kernel;
      if (all.empty() || all.back() != kernel) {
        all.push_back(kernel);
      }
    }
  }
  return all;
}

bool has_few_rows(const Matmul& matmul, Accumulation accumulation, const Gpu& gpu) {
  const auto& [a, b, c] = std::tie(matmul.a, matmul.b, matmul.c);
  if (c.batch != 1 || c.rows() > max_few_rows || a.is_transposed || !b.is_transposed || matmul.beta != 0) {
    return false;
  }

  // With few outputs there are few blocks, and cuBLASLt splits long sums over more. The limits are from an
  // H100.
  constexpr std::int64_t many_outputs = 512;
  constexpr std::int64_t long_sum = 8192;
  constexpr std::int64_t short_sum = 1024;
  const FewRows it = FewRows::of(matmul);
  if (it.outputs < many_outputs && it.inputs > long_sum) {
    return false;
  }

  // cuBLASLt is slow on odd rows, and takes a few microseconds to reach its rate.
  const bool is_odd = it.inputs % pack_size_for({it.dtype}) != 0;
  if (const RowsKernel kernel = it.kernel_on(gpu); kernel != RowsKernel::matrix_vector) {
    const bool fills_gpu = kernel == RowsKernel::few_rows && 2 * it.blocks() >= gpu.multiprocessors;
    const bool is_narrow_f32 = it.dtype == DType::f32 && it.outputs < many_outputs;
    return is_odd || fills_gpu || it.inputs <= long_sum / (is_narrow_f32 ? 4 : 2);
  }

  // The time of cuBLASLt's tensor cores does not grow with the rows.
  const bool has_tensor_cores = it.dtype != DType::f32 || accumulation == Accumulation::tf32;
  if (!has_tensor_cores) {
    return it.rows <= 4 || (it.rows <= max_vectors && it.inputs <= long_sum);
  }
  return it.rows == 1 || (it.rows == 2 && is_odd && it.inputs <= long_sum) ||
         (it.rows <= 4 && it.inputs <= short_sum);
}

void multiply_few_rows(const Call& call, const DenseTypes& types, const Matmul& matmul) {
  const FewRows it = FewRows::of(matmul);
  call.launch(plan_few_rows(types, it, call.gpu()),
              MatrixVectorParams{to_read(matmul.a), to_read(matmul.b), matmul.bias.data, to_write(matmul.c),
                                 to_write(matmul.z), it.inputs, it.outputs, static_cast<int>(it.rows),
                                 matmul.alpha, static_cast<ActivationKind>(matmul.activation)});
}

}  // namespace kiln::ops

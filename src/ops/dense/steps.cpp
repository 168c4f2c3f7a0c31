#include "ops/dense/steps.hpp"

#include <algorithm>
#include <bit>
#include <iterator>
#include <tuple>

#include "core/fail.hpp"
#include "dense/params.hpp"
#include "ops/common/shipped.hpp"
#include "ops/common/tile_plan.hpp"
#include "ops/dense/few_rows.hpp"
#include "ops/dense/large_layers.hpp"
#include "ops/dense/matmul_plans.hpp"

namespace kiln::ops {
namespace {

static_assert(static_cast<int>(Activation::silu) == static_cast<int>(ActivationKind::silu));

constexpr KernelFile epilogues_file = shipped_file("dense/epilogues.cu");

/// cuBLASLt assumes that a matrix has this alignment, unless it is told otherwise.
constexpr std::int64_t usual_matrix_alignment = 256;

KernelName activate_kernel(DType x, DType y, DType bias, int pack_size) {
  return {epilogues_file, "kiln::activate", x, y, bias, pack_size};
}

KernelName finish_kernel(const DenseTypes& types, int pack_size) {
  return {epilogues_file, "kiln::finish_product", types.result, types.bias, pack_size};
}

KernelName slope_kernel(DType dy, DType dz, int pack_size) {
  return {epilogues_file, "kiln::apply_slope", dy, dz, pack_size};
}

KernelName bias_gradient_kernel(DType dbias) {
  return {epilogues_file, "kiln::sum_bias_gradient", dbias};
}

TileProblem tiles_of(const DenseMatrix& matrix, int pack_size) {
  return {matrix.batch, matrix.stored_rows, matrix.stored_cols / pack_size};
}

/// Returns the blocks of a kernel that sums columns, which are enough to fill the GPU.
std::int64_t summing_blocks(const Call& call) {
  return std::int64_t{4} * call.gpu().multiprocessors;
}

void launch_activate(const Call& call, const KernelName& kernel, int pack_size, const DenseMatrix& y,
                     ActivateParams params) {
  if (!y.is_empty()) {
    const TilePlan plan = plan_tiles(tiles_of(y, pack_size));
    params.tiling = plan.tiling;
    params.y = to_write(y);
    call.launch(kernel, plan.launch_config(), params);
  }
}

/// Returns the alignment to tell cuBLASLt, which gains nothing from those between 16 bytes and the usual one.
std::int32_t alignment_class(const DenseMatrix& matrix) {
  const std::uintptr_t bits = reinterpret_cast<std::uintptr_t>(matrix.data) |
                              matrix.batch_stride * size_of(matrix.dtype) | usual_matrix_alignment;
  const std::int32_t bytes = 1 << std::countr_zero(bits);
  return bytes == usual_matrix_alignment ? bytes : std::min<std::int32_t>(bytes, access_bytes);
}

cuda::MatrixDescriptor descriptor_of(const DenseMatrix& matrix) {
  return {matrix.stride, matrix.batch_stride, alignment_class(matrix), matrix.dtype, matrix.is_transposed};
}

cuda::lt::Compute compute_type_for(const Matmul& matmul, Accumulation accumulation) {
  if (accumulation == Accumulation::tf32 && matmul.a.dtype == DType::f32) {
    return cuda::lt::Compute::tf32;
  }

  // With sums in f16, cuBLASLt takes alpha in f16 too.
  const bool sums_in_f16 = accumulation == Accumulation::f16 && matmul.c.dtype == DType::f16 &&
                           static_cast<float>(Half(matmul.alpha)) == matmul.alpha;
  return sums_in_f16 ? cuda::lt::Compute::f16 : cuda::lt::Compute::f32;
}

}  // namespace

std::vector<KernelName> dense_forward_kernels(const DenseTypes& types, const Gpu& gpu) {
  std::vector<KernelName> all;
  for (const bool in_packs : {true, false}) {
    const auto pack_size = [&](DType dtype) { return in_packs ? pack_size_for({dtype}) : 1; };
    all.push_back(activate_kernel(types.result, types.result, types.bias, pack_size(types.result)));
    if (types.result != DType::f32) {
      all.push_back(finish_kernel(types, pack_size(DType::f32)));
    }
    if (types.x != types.factors) {
      all.push_back(activate_kernel(types.x, types.factors, types.factors, pack_size(types.x)));
    }
  }
  std::ranges::copy(few_rows_kernels(types, gpu), std::back_inserter(all));
  std::ranges::copy(large_layer_kernels(types, gpu), std::back_inserter(all));
  return all;
}

std::vector<KernelName> dense_backward_kernels(const DenseTypes& types) {
  std::vector<KernelName> all = {bias_gradient_kernel(types.bias)};
  for (const bool in_packs : {true, false}) {
    const auto pack_size = [&](DType dtype) { return in_packs ? pack_size_for({dtype}) : 1; };
    all.push_back(slope_kernel(types.factors, types.factors, pack_size(types.factors)));
    if (types.factors != DType::f32) {
      all.push_back(finish_kernel(types, pack_size(DType::f32)));
      all.push_back(slope_kernel(DType::f32, types.factors, pack_size(DType::f32)));
    }
  }
  for (const DType cleared : {types.factors, DType::f32}) {
    all.push_back(activate_kernel(cleared, cleared, cleared, 1));
  }
  return all;
}

DenseSteps::DenseSteps(const Call& call, const ProductOptions& options, const Workspace& workspace,
                       std::size_t buffer_bytes)
    : call_(call),
      options_(options),
      for_cublaslt_{nullptr, workspace.data != nullptr ? MatmulPlans::max_scratch_bytes(call.gpu()) : 0},
      scratch_(call, workspace, buffer_bytes + for_cublaslt_.bytes) {
  if (workspace.data != nullptr) {
    const std::size_t reserved = buffer_bytes + for_cublaslt_.bytes;
    for_cublaslt_.data = buffers() + buffer_bytes;
    for_sums_ = {buffers() + reserved, workspace.bytes - reserved};
  }
}

std::size_t DenseSteps::workspace_bytes(const Call& call, std::size_t buffer_bytes, std::size_t sum_bytes) {
  return buffer_bytes + MatmulPlans::max_scratch_bytes(call.gpu()) + sum_bytes;
}

std::size_t DenseSteps::padded_bytes(std::int64_t elements, DType dtype) {
  const std::int64_t bytes = elements * static_cast<std::int64_t>(size_of(dtype));
  return divide_up(bytes, usual_matrix_alignment) * usual_matrix_alignment;
}

std::size_t DenseSteps::partial_bytes(const Call& call, std::int64_t outputs) {
  return padded_bytes(most_band_columns(1, outputs, summing_blocks(call)), DType::f32);
}

bool DenseSteps::try_fused(const Matmul& matmul, const Epilogue& epilogue) const {
  const DenseMatrix& c = matmul.c;
  if (!options_.fuse || c.is_empty() || matmul.a.cols() == 0 || matmul.adds_to_16_bits() ||
      cuda::faults_rule_out_epilogues(c.rows(), c.cols(), matmul.a.cols())) {
    return false;
  }

  // cuBLASLt's GELU uses the hardware's tanh, which is good to 17 bits.
  if ((epilogue.parts & (cuda::lt::with_gelu | cuda::lt::with_gelu_slope)) != 0 && c.dtype == DType::f32 &&
      compute_type_for(matmul, options_.accumulation) == cuda::lt::Compute::f32) {
    return false;
  }

  // Not every version of cuBLASLt checks the alignment of an epilogue's operands.
  constexpr std::int64_t aux_stride_step = 8;
  const auto suits = [&](const DenseMatrix& it) {
    return !it.is_given || (it.dtype == c.dtype && it.aligned_to(access_bytes));
  };
  return suits(epilogue.bias) && suits(epilogue.aux) && epilogue.aux.stride % aux_stride_step == 0 &&
         try_cublaslt(matmul, epilogue);
}

void DenseSteps::multiply(const Matmul& matmul) const {
  if (!matmul.c.is_empty() && !try_cublaslt(matmul, {cuda::lt::no_epilogue})) {
    fail(ErrorCode::library_failed,
         "{}: cuBLASLt has no way to multiply {} by {} of {} with {} by {} into {} on this GPU",
         call_.operation(), matmul.a.rows(), matmul.a.cols(), name_of(matmul.a.dtype), matmul.b.rows(),
         matmul.b.cols(), name_of(matmul.c.dtype));
  }
}

bool DenseSteps::try_cublaslt(const Matmul& matmul, const Epilogue& epilogue) const {
  const auto& [a, b, c] = std::tie(matmul.a, matmul.b, matmul.c);
  const cuda::MatmulDescriptor descriptor{c.batch,
                                          c.rows(),
                                          c.cols(),
                                          a.cols(),
                                          descriptor_of(a),
                                          descriptor_of(b),
                                          descriptor_of(c),
                                          compute_type_for(matmul, options_.accumulation),
                                          epilogue.parts,
                                          epilogue.aux.stride,
                                          alignment_class(epilogue.bias),
                                          alignment_class(epilogue.aux)};
  const cuda::MatmulOperands operands{
      a.data, b.data, c.data, c.data, matmul.alpha, matmul.beta, epilogue.bias.data, epilogue.aux.data};

  const auto plan = call_.state<MatmulPlans>().plan(call_, descriptor, operands, options_.tune);
  if (plan->has_algorithm) {
    plan->run(call_.stream(), operands, Scratch(call_, for_cublaslt_, plan->scratch_bytes()).as());
  }
  return plan->has_algorithm;
}

template <class Finish>
void DenseSteps::sum_in_panels(const Matmul& matmul, Finish finish) const {
  const Panels panels(matmul.c);

  // A workspace that was sized for another call, such as the same layer's other pass, may have no room left.
  const std::size_t bytes = panels.scratch_bytes();
  const Scratch scratch(call_, for_sums_.bytes >= bytes ? for_sums_ : Workspace(), bytes);

  for (std::int64_t i = 0; i < panels.count(); ++i) {
    const Panel panel = panels.at(i);
    const Matmul part = panel.part_of(matmul);
    const DenseMatrix sums = panels.sums_in(scratch.as(), panel);
    multiply({part.a, part.b, sums, part.alpha});
    finish(part, sums);
  }
}

void DenseSteps::multiply_through_f32(const Matmul& matmul) const {
  sum_in_panels(matmul, [&](const Matmul& part, const DenseMatrix& sums) {
    const int pack_size = pack_size_of({&sums, &part.c, &part.z, &part.bias});
    const TilePlan plan = plan_tiles(tiles_of(sums, pack_size));
    call_.launch(finish_kernel(types_, pack_size), plan.launch_config(),
                 FinishParams{plan.tiling, to_read(sums), to_write(part.c), to_write(part.z), part.bias.data,
                              part.beta, static_cast<ActivationKind>(part.activation)});
  });
}

bool DenseSteps::multiply_by_slope_through_f32(Matmul matmul, SlopeStep slope) const {
  const bool finds_dbias = Panels(matmul.c).count() == 1;
  slope.dbias = finds_dbias ? slope.dbias : DenseMatrix();

  // As the matmul's z, the matrix that the slope is found from is cut into the same panels.
  matmul.z = slope.saved;
  sum_in_panels(matmul, [&](const Matmul& part, const DenseMatrix& sums) {
    slope.saved = part.z;
    apply_slope(slope, sums, part.c);
  });
  return finds_dbias;
}

void DenseSteps::activate(const DenseMatrix& x, float factor, const DenseMatrix& bias, Activation activation,
                          const DenseMatrix& y) const {
  const int pack_size = pack_size_of({&x, &y, &bias});
  const Strided<const void> terms = to_read(factor != 0 ? x : DenseMatrix());
  launch_activate(call_, activate_kernel(x.dtype, y.dtype, types_.bias, pack_size), pack_size, y,
                  {{}, terms, {}, bias.data, factor, static_cast<ActivationKind>(activation)});
}

DenseMatrix DenseSteps::round_input(const DenseMatrix& x) const {
  const DenseMatrix rounded = DenseMatrix::packed(buffers(), types_.factors, x.stored_rows, x.stored_cols);
  const int pack_size = pack_size_of({&x, &rounded});
  launch_activate(call_, activate_kernel(x.dtype, rounded.dtype, rounded.dtype, pack_size), pack_size,
                  rounded, {{}, to_read(x), {}, nullptr, 1, ActivationKind::none});
  return x.is_transposed ? rounded.transposed() : rounded;
}

void DenseSteps::clear(const DenseMatrix& gradient) const {
  launch_activate(call_, activate_kernel(gradient.dtype, gradient.dtype, gradient.dtype, 1), 1, gradient, {});
}

void DenseSteps::apply_slope(const SlopeStep& slope, const DenseMatrix& dy, const DenseMatrix& dz) const {
  const std::int64_t outputs = dy.cols();
  if (outputs == 0) {
    return;
  }

  const bool sums = slope.dbias.is_given;
  float* const partials = sums ? scratch_.as<float>() : nullptr;
  const int pack_size = pack_size_of({&dy, &slope.saved, &dz});
  const TileProblem tiles = tiles_of(dy, pack_size);
  const TilePlan plan = sums ? plan_few_tiles(tiles, summing_blocks(call_)) : plan_tiles(tiles);
  call_.launch(slope_kernel(dy.dtype, types_.factors, pack_size), plan.launch_config(),
               SlopeParams{plan.tiling, to_read(dy), to_read(slope.saved), to_write(dz), partials, outputs,
                           static_cast<ActivationKind>(slope.activation)});
  if (sums) {
    call_.launch(bias_gradient_kernel(slope.dbias.dtype),
                 {.grid = divide_up(outputs, bias_sum_threads / bias_sum_depth), .block = bias_sum_threads},
                 BiasSumParams{partials, plan.bands(), outputs, slope.dbias.data, slope.accumulates});
  }
}

}  // namespace kiln::ops

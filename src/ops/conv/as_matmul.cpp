#include "ops/conv/as_matmul.hpp"

#include <atomic>

#include "ops/dense/matmul_plans.hpp"
#include "ops/dense/steps.hpp"

namespace kiln::ops {
namespace {

/// Remembers that cuBLASLt has failed a runtime's convolutions, so that not every call searches for it again.
struct CublasLtFailure {
  explicit CublasLtFailure(const Call& /*call*/) {}

  std::atomic<bool> has_happened = false;
};

/// Returns an image as a matrix with a row for each of its `rows`, which lie `stride` apart.
DenseMatrix channel_matrix(const Image& image, DType dtype, std::int64_t rows, std::int64_t stride) {
  DenseMatrix matrix = DenseMatrix::packed(image.data, dtype, rows, image.channels);
  matrix.stride = stride;
  return matrix;
}

}  // namespace

std::size_t matmul_workspace_bytes(const ConvTarget& target, const Image& dz, const Image& x,
                                   const Window& window, const GradientSums& sums) {
  // A smaller layer gains too little to be worth the opening of a large library.
  constexpr std::int64_t least_elements = 1 << 23;
  const auto is_matrix = [&](const Image& it) {
    return it.samples == 1 && it.cols == 1 && it.rows == dz.rows && it.row_stride >= it.channels &&
           it.row_stride <= max_matmul_extent;
  };
  const Image& dweight = sums.image;
  const bool suits = target.uses_wgmma && is_pointwise(window.down) && is_pointwise(window.across) &&
                     is_matrix(dz) && is_matrix(x) && sums.is_in_packs &&
                     (sums.is_f32 || !sums.accumulates) && dweight.samples == dz.channels &&
                     dweight.channels == x.channels && pixels_of(dweight) == dweight.samples &&
                     dweight.sample_stride == x.channels &&
                     std::int64_t{dz.rows} * (std::int64_t{dz.channels} + x.channels) >= least_elements;
  return suits ? MatmulPlans::max_scratch_bytes(target.gpu) : 0;
}

bool try_as_matmul(const Call& call, DType dtype, const Image& dz, const Image& x, const GradientSums& sums,
                   const Workspace& workspace) {
  std::atomic<bool>& has_failed = call.state<CublasLtFailure>().has_happened;
  if (has_failed) {
    return false;
  }

  const Image& dweight = sums.image;
  const Matmul matmul{
      .a = channel_matrix(dz, dtype, dz.rows, dz.row_stride).transposed(),
      .b = channel_matrix(x, dtype, x.rows, x.row_stride),
      .c = channel_matrix(dweight, sums.is_f32 ? DType::f32 : dtype, dweight.samples, dweight.sample_stride),
      .beta = sums.accumulates ? 1.0F : 0.0F};
  try {
    return DenseSteps(call, {}, workspace, 0).try_fused(matmul, {cuda::lt::no_epilogue});
  } catch (const Error&) {
    // The convolutions do not depend on cuBLASLt. If the GPU itself has failed, their own kernel reports
    // that.
    has_failed = true;
    return false;
  }
}

}  // namespace kiln::ops

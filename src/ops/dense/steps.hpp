// The steps that the dense operations are made of: matmuls of cuBLASLt, and kiln's own kernels around them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <kiln/ops/define.hpp>

#include "ops/dense/matrices.hpp"

namespace kiln::ops {

/// These return every kernel that a pass may launch, whichever epilogues cuBLASLt turns out to have.
std::vector<KernelName> dense_forward_kernels(const DenseTypes& types, const Gpu& gpu);
std::vector<KernelName> dense_backward_kernels(const DenseTypes& types);

/// The work that cuBLASLt is to do beside a matmul.
struct Epilogue {
  std::uint32_t parts = 0;  ///< the bits of `cuda::lt::Epilogue`
  DenseMatrix bias = {};    ///< or its gradient
  DenseMatrix aux = {};
};

/// The backward pass of a layer's activation and bias.
struct SlopeStep {
  Activation activation = Activation::none;
  DenseMatrix saved = {};    ///< the y or z that the slope is found from
  DenseMatrix dbias = {};    ///< optional
  bool accumulates = false;  ///< adds to dbias
};

/// Queues the steps of one call, and holds its scratch memory.
class DenseSteps {
 public:
  /// `buffer_bytes` is the scratch memory that the operation needs for buffers of its own.
  DenseSteps(const Call& call, const ProductOptions& options, const Workspace& workspace,
             std::size_t buffer_bytes);

  /// Returns the size of workspace that has room for the buffers, for cuBLASLt and for panels of f32 sums.
  static std::size_t workspace_bytes(const Call& call, std::size_t buffer_bytes, std::size_t sum_bytes);

  /// Returns the size of a buffer, rounded up to the alignment at which cuBLASLt is fastest.
  static std::size_t padded_bytes(std::int64_t elements, DType dtype);

  /// Returns the size of the buffer in which the bias gradient of a layer with so many `outputs` is summed.
  static std::size_t partial_bytes(const Call& call, std::int64_t outputs);

  [[nodiscard]] const ProductOptions& options() const { return options_; }
  [[nodiscard]] const Call& call() const { return call_; }
  [[nodiscard]] std::byte* buffers() const { return scratch_.as<std::byte>(); }

  /// Starts a matmul or a layer, and records the call's problem, since cuBLASLt may leave no kernel to do so.
  void start(const DenseTypes& types) {
    types_ = types;
    call_.record();
  }

  /// Queues c = alpha a b + beta c with an epilogue. Returns false, with nothing done, if cuBLASLt has no
  /// such epilogue here.
  [[nodiscard]] bool try_fused(const Matmul& matmul, const Epilogue& epilogue) const;

  /// Queues c = alpha a b + beta c, where the sum has at least one term.
  void multiply(const Matmul& matmul) const;

  /// Queues the whole of a matmul with a 16-bit result by way of f32 sums, so that only the result is
  /// rounded.
  void multiply_through_f32(const Matmul& matmul) const;

  /// Queues c = a b times a slope by way of f32 sums, so that only c is rounded to 16 bits. Returns whether
  /// it also finds dbias, as it does if the sums fit in one panel.
  [[nodiscard]] bool multiply_by_slope_through_f32(Matmul matmul, SlopeStep slope) const;

  /// Queues y = activation(factor * x + bias). It does not read x if the factor is 0.
  void activate(const DenseMatrix& x, float factor, const DenseMatrix& bias, Activation activation,
                const DenseMatrix& y) const;

  /// Rounds x to the type of the factors, and returns the result, which lies at the start of the buffers.
  [[nodiscard]] DenseMatrix round_input(const DenseMatrix& x) const;

  /// Zeroes a gradient that has no terms to sum, as for an empty batch.
  void clear(const DenseMatrix& gradient) const;

  /// Queues dz = dy * slope, and the sum of dz into dbias. Either result may be left out. The sum needs
  /// `partial_bytes` at the start of the buffers.
  void apply_slope(const SlopeStep& slope, const DenseMatrix& dy, const DenseMatrix& dz) const;

 private:
  [[nodiscard]] bool try_cublaslt(const Matmul& matmul, const Epilogue& epilogue) const;

  /// Sums each panel of the matmul into scratch memory, and calls `finish(part of the matmul, its sums)`.
  template <class Finish>
  void sum_in_panels(const Matmul& matmul, Finish finish) const;

  const Call& call_;
  ProductOptions options_;
  DenseTypes types_{};

  // These are parts of the caller's workspace. Without one, each step allocates only what it turns out to
  // need.
  Workspace for_cublaslt_;
  Workspace for_sums_;
  Scratch scratch_;
};

}  // namespace kiln::ops

#pragma once

#include "ops/common/call.hpp"
#include "ops/dense/describe.hpp"

namespace kiln::ops {

/// What cuBLASLt is to do beside a product, as parts of `cuda::lt::Epilogue`.
struct Fusion {
  std::uint32_t parts = 0;
  DenseMatrix bias = {};  ///< or its gradient
  DenseMatrix aux = {};
};

/// What all the products and kernels of one operation share.
struct DenseSetting {
  Runtime& runtime;
  StreamRef stream;
  std::string_view operation;
  ProductOptions options;
  Workspace for_products;  ///< what is left of the caller's, if there is one
};

/// The steps of which one product or one pass of a layer is made.
class DenseCall {
 public:
  DenseCall(const DenseSetting& setting, const DenseOptions& options,
            std::initializer_list<const DenseMatrix*> matrices);

  /// c = alpha a b + beta c, with the fusion. False, with nothing done, if cuBLASLt has no such epilogue
  /// here.
  [[nodiscard]] bool try_fused(const DenseProduct& product, const Fusion& fusion) const;

  /// c = alpha a b + beta c, where the sum has at least one term.
  void multiply(const DenseProduct& product) const;

  /// The whole of a product with few rows.
  void multiply_vectors(const DenseProduct& product) const;

  /// y = activation(factor * x + bias). x is not read if the factor is 0.
  void activate(const DenseMatrix& x, float factor, const DenseMatrix& bias, Activation activation,
                const DenseMatrix& y) const;

  void round_input(const DenseMatrix& x, const DenseMatrix& rounded) const;
  void clear(const DenseMatrix& gradient) const;

  /// dz = dy * the layer's slope, and dbias from that. Either may be left out.
  void apply_slope(const LayerGradients& layer, const DenseMatrix& dy, const DenseMatrix& dz, float* partials,
                   bool accumulates) const;

  /// The floats that `partials` must have.
  static std::int64_t partials_for(std::int64_t outputs, const detail::Device& device);

 private:
  [[nodiscard]] bool try_product(const DenseProduct& product, const Fusion& fusion) const;
  void launch_tiles(const DenseVariant& variant, const DenseMatrix& y, ActivateParams params) const;

  const DenseSetting& setting_;
  DenseOptions options_;
  Call call_;
};

}  // namespace kiln::ops

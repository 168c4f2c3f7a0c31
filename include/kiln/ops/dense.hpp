/// @file
/// Matmuls and dense layers. cuBLASLt runs the matmuls, and is opened when the first one is needed.
///
/// The two factors of a matmul have the same type, and its result has that type or f32. A layer's x and y
/// have any number of leading axes, and its weight is [outputs, inputs]. A tensor may have any strides.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <kiln/export.hpp>
#include <kiln/ops/common.hpp>
#include <kiln/runtime.hpp>
#include <kiln/stream.hpp>
#include <kiln/tensor.hpp>

namespace kiln::ops {

/// The function that is applied to each element of a layer's result.
enum class Activation : std::uint8_t { none, relu, gelu_tanh, gelu_erf, sigmoid, silu };

/// The precision in which a matmul may multiply and sum.
enum class Accumulation : std::uint8_t {
  f32,
  tf32,  ///< f32 factors may be rounded to 11 bits, for the tensor cores
  f16,   ///< f16 factors may be summed in f16, where the result is f16 too. Sums then overflow at 65504
};

/// How the matmuls of a call run.
struct ProductOptions {
  Accumulation accumulation = Accumulation::f32;

  /// Makes the first call with each shape time cuBLASLt's candidates, and wait for the timing. Nothing is
  /// timed if the cache holds the winner, or if the stream is being captured.
  bool tune = false;

  /// Whether to use cuBLASLt's epilogues where it has them. If false, kiln's own kernels always apply the
  /// bias and the activation.
  bool fuse = true;
};

/// The arguments of matmul().
struct MatmulArgs {
  ConstTensor a = {};        ///< [batch..., m, k]. Its batch axes broadcast to those of c
  ConstTensor b = {};        ///< [batch..., k, n], likewise
  ConstTensor bias = {};     ///< optional: [n]
  Tensor c = {};             ///< [batch..., m, n]. Its values do not matter if beta is 0
  bool transpose_a = false;  ///< a is given as [k, m]
  bool transpose_b = false;  ///< b is given as [n, k]
  float alpha = 1;
  float beta = 0;
  Activation activation = Activation::none;
  ProductOptions options = {};
  Workspace workspace = {};
};

/// Computes `c = activation(alpha * a b + beta * c + bias)`, for matrices or for batches of them.
KILN_API void matmul(Runtime& runtime, const MatmulArgs& args, StreamRef stream = {});

/// The arguments of linear().
struct LinearArgs {
  ConstTensor x = {};  ///< of the weight's type, or f32, which is first rounded to the weight's type
  ConstTensor weight = {};
  ConstTensor bias = {};  ///< optional
  Tensor y = {};
  Tensor z = {};  ///< optional; shaped and typed like y. GELU and SiLU need it backward
  Activation activation = Activation::none;
  ProductOptions options = {};
  Workspace workspace = {};
};

/// Computes `y = activation(z)`, where `z = x transpose(weight) + bias`.
KILN_API void linear(Runtime& runtime, const LinearArgs& args, StreamRef stream = {});

/// The arguments of linear_backward(). Each gradient is optional. Only dweight needs x, and only dx needs the
/// weight.
struct LinearBackwardArgs {
  ConstTensor dy = {};
  ConstTensor x = {};
  ConstTensor weight = {};
  ConstTensor y = {};  ///< for ReLU and the sigmoid
  ConstTensor z = {};  ///< for GELU and SiLU
  Tensor dx = {};
  Tensor dweight = {};
  Tensor dbias = {};
  Activation activation = Activation::none;
  bool accumulate = false;  ///< adds to dweight and dbias
  ProductOptions options = {};
  Workspace workspace = {};
};

/// Computes the gradients of linear().
KILN_API void linear_backward(Runtime& runtime, const LinearBackwardArgs& args, StreamRef stream = {});

/// One layer of an MLP, for both passes. Its members mean what they do in LinearArgs and LinearBackwardArgs.
struct DenseLayer {
  ConstTensor weight = {};
  ConstTensor bias = {};
  Tensor y = {};
  Tensor z = {};
  Tensor dweight = {};
  Tensor dbias = {};
  Activation activation = Activation::none;
};

/// The arguments of mlp().
struct MlpArgs {
  ConstTensor x = {};
  std::span<const DenseLayer> layers = {};
  ProductOptions options = {};
  Workspace workspace = {};
};

/// Runs several dense layers in order. Each layer's y is the next layer's x.
KILN_API void mlp(Runtime& runtime, const MlpArgs& args, StreamRef stream = {});

/// The arguments of mlp_backward().
struct MlpBackwardArgs {
  ConstTensor dy = {};
  ConstTensor x = {};
  std::span<const DenseLayer> layers = {};  ///< as the forward pass left them
  Tensor dx = {};                           ///< optional
  bool accumulate = false;
  ProductOptions options = {};
  Workspace workspace = {};
};

/// Computes the gradients of mlp().
KILN_API void mlp_backward(Runtime& runtime, const MlpBackwardArgs& args, StreamRef stream = {});

/// The arguments of linear_gelu_linear().
struct LinearGeluLinearArgs {
  ConstTensor x = {};
  ConstTensor weight1 = {};
  ConstTensor bias1 = {};  ///< optional
  ConstTensor weight2 = {};
  ConstTensor bias2 = {};  ///< optional
  Tensor z = {};           ///< optional: for the backward pass
  Tensor hidden = {};
  Tensor y = {};
  Activation activation = Activation::gelu_tanh;
  ProductOptions options = {};
  Workspace workspace = {};
};

/// Runs two dense layers with GELU between them:
/// - `z = x transpose(weight1) + bias1`
/// - `hidden = gelu(z)`
/// - `y = hidden transpose(weight2) + bias2`
KILN_API void linear_gelu_linear(Runtime& runtime, const LinearGeluLinearArgs& args, StreamRef stream = {});

/// The arguments of linear_gelu_linear_backward(). Each gradient is optional.
struct LinearGeluLinearBackwardArgs {
  ConstTensor dy = {};
  ConstTensor x = {};
  ConstTensor weight1 = {};
  ConstTensor weight2 = {};
  ConstTensor z = {};
  ConstTensor hidden = {};
  Tensor dx = {};
  Tensor dweight1 = {};
  Tensor dbias1 = {};
  Tensor dweight2 = {};
  Tensor dbias2 = {};
  Activation activation = Activation::gelu_tanh;
  bool accumulate = false;
  ProductOptions options = {};
  Workspace workspace = {};
};

/// Computes the gradients of linear_gelu_linear().
KILN_API void linear_gelu_linear_backward(Runtime& runtime, const LinearGeluLinearBackwardArgs& args,
                                          StreamRef stream = {});

/// Returns the scratch memory that matmul() needs on the GPU of `stream`, for these or fewer rows.
KILN_API std::size_t workspace_bytes(Runtime& runtime, const MatmulArgs& args, StreamRef stream = {});

/// Returns the scratch memory that linear() needs on the GPU of `stream`, for these or fewer rows.
KILN_API std::size_t workspace_bytes(Runtime& runtime, const LinearArgs& args, StreamRef stream = {});

/// Returns the scratch memory that linear_backward() needs on the GPU of `stream`, for these or fewer rows.
KILN_API std::size_t workspace_bytes(Runtime& runtime, const LinearBackwardArgs& args, StreamRef stream = {});

/// Returns the scratch memory that mlp() needs on the GPU of `stream`, for these or fewer rows.
KILN_API std::size_t workspace_bytes(Runtime& runtime, const MlpArgs& args, StreamRef stream = {});

/// Returns the scratch memory that mlp_backward() needs on the GPU of `stream`, for these or fewer rows.
KILN_API std::size_t workspace_bytes(Runtime& runtime, const MlpBackwardArgs& args, StreamRef stream = {});

/// Returns the scratch memory that linear_gelu_linear() needs on the GPU of `stream`, for these or fewer
/// rows.
KILN_API std::size_t workspace_bytes(Runtime& runtime, const LinearGeluLinearArgs& args,
                                     StreamRef stream = {});

/// Returns the scratch memory that linear_gelu_linear_backward() needs on the GPU of `stream`, for these or
/// fewer rows.
KILN_API std::size_t workspace_bytes(Runtime& runtime, const LinearGeluLinearBackwardArgs& args,
                                     StreamRef stream = {});

}  // namespace kiln::ops

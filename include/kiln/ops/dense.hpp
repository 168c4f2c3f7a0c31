// Matrix products and dense layers. cuBLASLt makes the products, and is opened when the first is needed.
//
// The two factors of a product have one type, and its result has that type or f32. A layer's x and y have any
// number of leading axes, and its weight is [outputs, inputs].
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

enum class Activation : std::uint8_t { none, relu, gelu_tanh, gelu_erf, sigmoid };

enum class Accumulation : std::uint8_t {
  f32,
  tf32,  ///< f32 factors may be rounded to 11 bits, for the tensor cores
  f16,   ///< f16 factors may be summed in f16, where the result is f16 too. Sums then overflow at 65504
};

struct ProductOptions {
  Accumulation accumulation = Accumulation::f32;

  /// The first call with each shape times cuBLASLt's candidates, and waits for that, unless the cache
  /// remembers the winner or the stream is being captured.
  bool tune = false;

  /// Whether cuBLASLt's epilogues are used where it has them. Otherwise kiln's kernels always do their work.
  bool fuse = true;
};

/// c = activation(alpha * a b + beta * c + bias), for matrices or for batches of them along a first axis.
struct MatmulArgs {
  ConstTensor a = {};        ///< [m, k]. Either axis may be the dense one. Without a batch axis, all share it
  ConstTensor b = {};        ///< [k, n], likewise
  ConstTensor bias = {};     ///< optional: [n]
  Tensor c = {};             ///< [m, n], with dense rows. It is not read if beta is 0
  bool transpose_a = false;  ///< a is given as [k, m]
  bool transpose_b = false;  ///< b is given as [n, k]
  float alpha = 1;
  float beta = 0;
  Activation activation = Activation::none;
  ProductOptions options = {};
  Workspace workspace = {};
};

KILN_API void matmul(Runtime& runtime, const MatmulArgs& args, StreamRef stream = {});

/// y = activation(z), where z = x weight' + bias.
struct LinearArgs {
  ConstTensor x = {};  ///< of the weight's type, or f32, which is first rounded to that
  ConstTensor weight = {};
  ConstTensor bias = {};  ///< optional
  Tensor y = {};
  Tensor z = {};  ///< optional, and like y: what GELU's backward pass needs
  Activation activation = Activation::none;
  ProductOptions options = {};
  Workspace workspace = {};
};

KILN_API void linear(Runtime& runtime, const LinearArgs& args, StreamRef stream = {});

/// Each gradient is optional. Only dweight needs x, and only dx needs the weight.
struct LinearBackwardArgs {
  ConstTensor dy = {};
  ConstTensor x = {};
  ConstTensor weight = {};
  ConstTensor y = {};  ///< for ReLU and the sigmoid
  ConstTensor z = {};  ///< for GELU
  Tensor dx = {};
  Tensor dweight = {};
  Tensor dbias = {};
  Activation activation = Activation::none;
  bool accumulate = false;  ///< adds to dweight and dbias
  ProductOptions options = {};
  Workspace workspace = {};
};

KILN_API void linear_backward(Runtime& runtime, const LinearBackwardArgs& args, StreamRef stream = {});

/// One layer of several, for both passes. Its members are those of `linear` and `linear_backward`.
struct DenseLayer {
  ConstTensor weight = {};
  ConstTensor bias = {};
  Tensor y = {};
  Tensor z = {};
  Tensor dweight = {};
  Tensor dbias = {};
  Activation activation = Activation::none;
};

/// Each layer's y is the next one's x.
struct MlpArgs {
  ConstTensor x = {};
  std::span<const DenseLayer> layers = {};
  ProductOptions options = {};
  Workspace workspace = {};
};

KILN_API void mlp(Runtime& runtime, const MlpArgs& args, StreamRef stream = {});

struct MlpBackwardArgs {
  ConstTensor dy = {};
  ConstTensor x = {};
  std::span<const DenseLayer> layers = {};  ///< as the forward pass left them
  Tensor dx = {};                           ///< optional
  bool accumulate = false;
  ProductOptions options = {};
  Workspace workspace = {};
};

KILN_API void mlp_backward(Runtime& runtime, const MlpBackwardArgs& args, StreamRef stream = {});

/// Two layers with GELU between them: hidden = gelu(z), where z = x weight1' + bias1, and y = hidden weight2'
/// + bias2.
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

KILN_API void linear_gelu_linear(Runtime& runtime, const LinearGeluLinearArgs& args, StreamRef stream = {});

/// Each gradient is optional.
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

KILN_API void linear_gelu_linear_backward(Runtime& runtime, const LinearGeluLinearBackwardArgs& args,
                                          StreamRef stream = {});

// The scratch memory that a call needs on the GPU of `stream`. It is enough for fewer rows too.

KILN_API std::size_t workspace_bytes(Runtime& runtime, const MatmulArgs& args, StreamRef stream = {});
KILN_API std::size_t workspace_bytes(Runtime& runtime, const LinearArgs& args, StreamRef stream = {});
KILN_API std::size_t workspace_bytes(Runtime& runtime, const LinearBackwardArgs& args, StreamRef stream = {});
KILN_API std::size_t workspace_bytes(Runtime& runtime, const MlpArgs& args, StreamRef stream = {});
KILN_API std::size_t workspace_bytes(Runtime& runtime, const MlpBackwardArgs& args, StreamRef stream = {});
KILN_API std::size_t workspace_bytes(Runtime& runtime, const LinearGeluLinearArgs& args,
                                     StreamRef stream = {});
KILN_API std::size_t workspace_bytes(Runtime& runtime, const LinearGeluLinearBackwardArgs& args,
                                     StreamRef stream = {});

}  // namespace kiln::ops

/// @file
/// Scaled softmax along the last axis, which may have any length.
///
/// All tensors but the mask have the same shape and type: f32, f16 or bf16. A hidden element is exactly zero
/// in y and dx, unless its row's result is NaN. A row with nothing visible is zero too.
#pragma once

#include <kiln/export.hpp>
#include <kiln/ops/dropout.hpp>
#include <kiln/runtime.hpp>
#include <kiln/stream.hpp>
#include <kiln/tensor.hpp>

namespace kiln::ops {

/// The arguments of softmax().
struct SoftmaxArgs {
  ConstTensor x = {};
  Tensor y = {};  ///< may be x itself

  /// Optional. In a u8 mask, any byte but zero hides its element. A mask of x's type is added to `scale * x`.
  /// It broadcasts against an x of up to four axes, as [batch, 1, queries, keys] does against [batch, heads,
  /// queries, keys].
  ConstTensor mask = {};

  float scale = 1;  ///< at most 1e38 in magnitude, or 1e18 with an additive mask

  /// Hides later keys. With x as [..., queries, keys], query i sees the keys up to `i + keys - queries`. The
  /// other keys are not read.
  bool causal = false;

  Dropout dropout = {};
  Tensor dropped = {};  ///< receives y after dropout, and is needed if its chance is above 0
};

/// Computes `y = softmax(scale * x)`.
KILN_API void softmax(Runtime& runtime, const SoftmaxArgs& args, StreamRef stream = {});

/// The arguments of softmax_backward().
struct SoftmaxBackwardArgs {
  ConstTensor dy = {};
  ConstTensor y = {};
  Tensor dx = {};  ///< may be dy or y itself
  float scale = 1;
  bool causal = false;   ///< saves reading what is hidden
  Dropout dropout = {};  ///< that of the forward pass. With it, dy is the gradient of `dropped`
};

/// Computes `dx = scale * y * (dy - sum(y * dy))`.
KILN_API void softmax_backward(Runtime& runtime, const SoftmaxBackwardArgs& args, StreamRef stream = {});

}  // namespace kiln::ops

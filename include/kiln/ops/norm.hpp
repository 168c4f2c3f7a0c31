/// @file
/// Layer norm and RMS norm over the trailing axes of a tensor.
///
/// x, the parameters and y each have their own type: f32, f16 or bf16. Arithmetic is in f32, with one
/// rounding at the end. Any width, layout and alignment works. y may be x itself. No other argument may
/// overlap an output, unless the output's description allows it.
#pragma once

#include <cstddef>

#include <kiln/export.hpp>
#include <kiln/ops/common.hpp>
#include <kiln/runtime.hpp>
#include <kiln/stream.hpp>
#include <kiln/tensor.hpp>

namespace kiln::ops {

/// The arguments of layer_norm().
struct LayerNormArgs {
  ConstTensor x = {};
  ConstTensor weight = {};  ///< optional; shaped like the normalised axes
  ConstTensor bias = {};    ///< optional; shaped and typed like the weight
  Tensor y = {};            ///< shaped like x
  Tensor mean = {};         ///< optional; receives one f32 per row
  Tensor rstd = {};         ///< optional; receives one f32 per row: 1 / sqrt(variance + eps)

  /// An optional tensor to add to x first. The sum is rounded to the residual's type, and then normalised.
  ConstTensor residual = {};

  Tensor sum = {};  ///< optional; receives x + residual, and may be x or the residual itself

  float eps = 1e-5F;
  int axes = 0;  ///< how many trailing axes to normalise; 0 means those of the weight or bias, or else one
};

/// Computes `y = (x - mean(x)) / sqrt(variance(x) + eps) * weight + bias` for each row.
KILN_API void layer_norm(Runtime& runtime, const LayerNormArgs& args, StreamRef stream = {});

/// The arguments of rms_norm().
struct RmsNormArgs {
  ConstTensor x = {};
  ConstTensor weight = {};  ///< optional; shaped like the normalised axes
  Tensor y = {};            ///< shaped like x
  Tensor rstd = {};         ///< optional; receives one f32 per row: 1 / sqrt(mean(x * x) + eps)

  /// An optional tensor to add to x first. The sum is rounded to the residual's type, and then normalised.
  ConstTensor residual = {};

  Tensor sum = {};  ///< optional; receives x + residual, and may be x or the residual itself

  float eps = 1e-5F;
  int axes = 0;  ///< how many trailing axes to normalise; 0 means those of the weight, or else one
};

/// Computes `y = x / sqrt(mean(x * x) + eps) * weight` for each row.
KILN_API void rms_norm(Runtime& runtime, const RmsNormArgs& args, StreamRef stream = {});

/// The arguments of layer_norm_backward().
///
/// Give `x` with `mean` or, to keep less in memory, `y` with `bias`. Given `y`, the pass recovers the
/// normalised row by dividing by the weight. Where y no longer determines that row, as under a weight of 0,
/// the column's gradients are NaN.
struct LayerNormBackwardArgs {
  ConstTensor dy = {};
  ConstTensor x = {};       ///< what was normalised: with a residual, the sum
  ConstTensor weight = {};  ///< if the forward pass had one
  ConstTensor bias = {};    ///< with y, if the forward pass had one
  ConstTensor y = {};
  ConstTensor mean = {};
  ConstTensor rstd = {};
  Tensor dx = {};       ///< required, and also the residual's gradient; may be dy, dsum, or x or y itself
  Tensor dweight = {};  ///< optional; of any type
  Tensor dbias = {};    ///< optional; typed like dweight

  /// The optional gradient of the forward pass's `sum`. It has dx's type, and is added to dx.
  ConstTensor dsum = {};

  float eps = 1e-5F;  ///< has no effect, since `rstd` includes the forward pass's eps
  int axes = 0;
  Workspace workspace = {};  ///< optional scratch memory for dweight and dbias
  bool accumulate = false;   ///< adds to dweight and dbias
};

/// Computes the gradients of layer_norm().
KILN_API void layer_norm_backward(Runtime& runtime, const LayerNormBackwardArgs& args, StreamRef stream = {});

/// The arguments of rms_norm_backward(). The fields mean what they do in LayerNormBackwardArgs.
struct RmsNormBackwardArgs {
  ConstTensor dy = {};
  ConstTensor x = {};
  ConstTensor weight = {};
  ConstTensor y = {};
  ConstTensor rstd = {};
  Tensor dx = {};
  Tensor dweight = {};
  ConstTensor dsum = {};
  float eps = 1e-5F;
  int axes = 0;
  Workspace workspace = {};
  bool accumulate = false;
};

/// Computes the gradients of rms_norm().
KILN_API void rms_norm_backward(Runtime& runtime, const RmsNormBackwardArgs& args, StreamRef stream = {});

/// Returns the scratch memory that layer_norm_backward() needs on the GPU of `stream`.
KILN_API std::size_t workspace_bytes(Runtime& runtime, const LayerNormBackwardArgs& args,
                                     StreamRef stream = {});

/// Returns the scratch memory that rms_norm_backward() needs on the GPU of `stream`.
KILN_API std::size_t workspace_bytes(Runtime& runtime, const RmsNormBackwardArgs& args,
                                     StreamRef stream = {});

}  // namespace kiln::ops

// Layer norm and RMS norm over the trailing axes of a tensor.
//
// x, the parameters and y each have their own type: f32, f16 or bf16. Arithmetic is in f32, with one rounding
// at the end. The normalised axes must be dense; the leading ones must amount to rows with one stride. Any
// width and alignment will do. y may be x itself, but no other arguments may overlap an output.
#pragma once

#include <kiln/export.hpp>
#include <kiln/runtime.hpp>
#include <kiln/stream.hpp>
#include <kiln/tensor.hpp>

namespace kiln::ops {

struct LayerNormArgs {
  ConstTensor x = {};
  ConstTensor weight = {};  ///< optional; shaped like the normalised axes
  ConstTensor bias = {};    ///< optional; shaped and typed like the weight
  Tensor y = {};            ///< shaped like x
  float eps = 1e-5F;
  Tensor mean = {};  ///< optional; receives one f32 per row
  Tensor rstd = {};  ///< optional; receives one f32 per row: 1 / sqrt(variance + eps)
  int axes = 0;  ///< how many trailing axes to normalise; 0 means those of the weight or bias, or else one
};

/// y = (x - mean(x)) / sqrt(variance(x) + eps) * weight + bias
KILN_API void layer_norm(Runtime& runtime, const LayerNormArgs& args, StreamRef stream = {});

struct RmsNormArgs {
  ConstTensor x = {};
  ConstTensor weight = {};  ///< optional; shaped like the normalised axes
  Tensor y = {};            ///< shaped like x
  float eps = 1e-5F;
  Tensor rstd = {};  ///< optional; receives one f32 per row: 1 / sqrt(mean(x * x) + eps)
  int axes = 0;      ///< how many trailing axes to normalise; 0 means those of the weight, or else one
};

/// y = x / sqrt(mean(x * x) + eps) * weight
KILN_API void rms_norm(Runtime& runtime, const RmsNormArgs& args, StreamRef stream = {});

}  // namespace kiln::ops

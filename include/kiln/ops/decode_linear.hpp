/// @file
/// A dense layer for decoding, with the small operations around it in the same kernel.
#pragma once

#include <cstdint>

#include <kiln/export.hpp>
#include <kiln/ops/dense.hpp>

namespace kiln::ops {

/// The norm that a layer's input goes through first.
enum class InputNorm : std::uint8_t { none, rms, layer };

/// The arguments of decode_linear(). All have the weight's type, except that x may be f32, and so may y with
/// its residual.
struct DecodeLinearArgs {
  /// [rows..., inputs]. The weights are read once for each row, so give more than a few rows to linear().
  ConstTensor x = {};

  ConstTensor weight = {};    ///< [outputs, inputs]
  ConstTensor bias = {};      ///< optional: [outputs]
  ConstTensor gate = {};      ///< optional: a second weight, whose product gets the activation instead
  ConstTensor residual = {};  ///< optional: shaped like y, which may be the residual itself
  Tensor y = {};              ///< [rows..., outputs]
  Activation activation = Activation::none;

  InputNorm norm = InputNorm::none;
  ConstTensor norm_weight = {};  ///< [inputs]. A norm needs it
  ConstTensor norm_bias = {};    ///< [inputs]. A layer norm needs it
  float eps = 1e-5F;

  /// Promises that no earlier work which may still be running writes the weight, the gate or the norm's
  /// parameters. The kernel then loads those before the kernels in front of it have finished, and lets a next
  /// kernel that was launched to start early do so as soon.
  bool constant_weights = false;
};

/// Computes `y = activation(z) + residual`, where `z = norm(x) transpose(weight) + bias`. With a gate it
/// computes `y = activation(norm(x) transpose(gate)) * z + residual`. Only y is rounded.
KILN_API void decode_linear(Runtime& runtime, const DecodeLinearArgs& args, StreamRef stream = {});

}  // namespace kiln::ops

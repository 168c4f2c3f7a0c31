/// @file
/// A formula of your own on each element of some tensors, fused into one kernel, and the plain operations
/// that are built on it. Every tensor may have any strides.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include <kiln/export.hpp>
#include <kiln/ops/common.hpp>
#include <kiln/runtime.hpp>
#include <kiln/stream.hpp>
#include <kiln/tensor.hpp>

namespace kiln::ops {

/// A tensor that a formula reads.
struct MapInput {
  std::string_view name = {};  ///< what the formula calls its element
  ConstTensor tensor = {};     ///< of any type but e5m2
};

/// A number from the host. Another value needs no other kernel.
struct MapScalar {
  std::string_view name = {};  ///< what the formula calls it
  float value = 0;
};

/// A tensor that a formula writes.
struct MapOutput {
  std::string_view name = {};  ///< what the formula calls its element, which starts at 0
  Tensor tensor = {};          ///< of any type but e5m2
};

/// The arguments of map(). There may be 32 tensors and 32 scalars. The tensors broadcast against each other
/// as in NumPy.
struct MapArgs {
  /// CUDA statements for one element, such as `y = silu(gate) * up`. The element of a floating-point tensor
  /// is a `float`, that of i64 a `long long`, and any other an `int`.
  std::string_view formula = {};

  std::vector<MapInput> inputs = {};
  std::vector<MapScalar> scalars = {};
  std::vector<MapOutput> outputs = {};  ///< Each has the whole broadcast shape, and may be an input itself.

  /// Each receives the sum of its variable over the axes along which it broadcasts. Sums and maxima are
  /// floating-point, and all are over the same axes.
  std::vector<MapOutput> sums = {};

  std::vector<MapOutput> maxima = {};  ///< are like the sums
  Workspace workspace = {};            ///< optional scratch memory for sums and maxima
};

/// Applies a formula. It is compiled at its first use with these names and types, for all shapes and strides.
KILN_API void map(Runtime& runtime, const MapArgs& args, StreamRef stream = {});

/// Returns the scratch memory that map() needs on the GPU of `stream`.
KILN_API std::size_t workspace_bytes(Runtime& runtime, const MapArgs& args, StreamRef stream = {});

/// The arguments of add(). Each tensor has its own type: f32, f16 or bf16.
struct AddArgs {
  ConstTensor a = {};
  ConstTensor b = {};
  Tensor y = {};  ///< has a shape that a and b broadcast to, and may be either of them
  float alpha = 1;
};

/// Computes `y = a + alpha * b`.
KILN_API void add(Runtime& runtime, const AddArgs& args, StreamRef stream = {});

/// The arguments of convert(). Each tensor may have any type but e5m2.
struct ConvertArgs {
  ConstTensor x = {};
  Tensor y = {};  ///< shaped like x
};

/// Casts one tensor to another's type. Floats round to nearest, and towards zero where they become integers.
KILN_API void convert(Runtime& runtime, const ConvertArgs& args, StreamRef stream = {});

/// The arguments of swiglu(). All have one shape and one type.
struct SwigluArgs {
  ConstTensor gate = {};
  ConstTensor up = {};
  Tensor y = {};  ///< may be either input
};

/// Computes `y = silu(gate) * up`.
KILN_API void swiglu(Runtime& runtime, const SwigluArgs& args, StreamRef stream = {});

/// The arguments of swiglu_backward(). All have one shape and one type, and a gradient may be any input.
struct SwigluBackwardArgs {
  ConstTensor dy = {};
  ConstTensor gate = {};
  ConstTensor up = {};
  Tensor dgate = {};
  Tensor dup = {};
};

/// Computes the gradients of swiglu().
KILN_API void swiglu_backward(Runtime& runtime, const SwigluBackwardArgs& args, StreamRef stream = {});

/// The arguments of geglu(). The tensors are as in SwigluArgs.
struct GegluArgs {
  ConstTensor gate = {};
  ConstTensor up = {};
  Tensor y = {};
  bool approximate = false;  ///< takes the tanh form of GELU
};

/// Computes `y = gelu(gate) * up`.
KILN_API void geglu(Runtime& runtime, const GegluArgs& args, StreamRef stream = {});

/// The arguments of geglu_backward(). The tensors are as in SwigluBackwardArgs.
struct GegluBackwardArgs {
  ConstTensor dy = {};
  ConstTensor gate = {};
  ConstTensor up = {};
  Tensor dgate = {};
  Tensor dup = {};
  bool approximate = false;  ///< takes the tanh form of GELU
};

/// Computes the gradients of geglu().
KILN_API void geglu_backward(Runtime& runtime, const GegluBackwardArgs& args, StreamRef stream = {});

}  // namespace kiln::ops

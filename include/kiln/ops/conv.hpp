/// @file
/// Two-dimensional convolution with its epilogue fused, and the bottleneck block of ResNet.
///
/// Images are [batch, height, width, channels], and weights are [filters, height, width, channels]. All are
/// f16 or all are bf16, and may have any strides. Sums are in f32, and gradients repeat bit for bit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include <kiln/export.hpp>
#include <kiln/ops/common.hpp>
#include <kiln/runtime.hpp>
#include <kiln/stream.hpp>
#include <kiln/tensor.hpp>

namespace kiln::ops {

class Neighbours;

/// How a filter slides over an image. Both passes must have the same options.
struct ConvOptions {
  std::int32_t stride = 1;
  std::int32_t padding = 0;                        ///< the zeros on each side
  std::optional<std::int32_t> width_stride = {};   ///< where it differs from the height's
  std::optional<std::int32_t> width_padding = {};  ///< likewise
  bool relu = false;

  /// Takes the kernels that run on every GPU, where faster ones exist for this GPU.
  bool portable = false;
};

/// The arguments of conv2d().
struct Conv2dArgs {
  ConstTensor x = {};
  ConstTensor weight = {};
  ConstTensor scale = {};     ///< optional: [filters], of x's type or f32
  ConstTensor bias = {};      ///< optional, likewise
  ConstTensor residual = {};  ///< optional, and like y, which it may be
  ConstTensor mask = {};      ///< optional: u8, shaped like y. 0 drops an element, and all else keeps it
  Tensor y = {};              ///< each side is (x's + 2 padding - the weight's) / stride + 1, rounded down
  ConvOptions options = {};
  Workspace workspace = {};
};

/// Computes `y = relu(conv(x, weight) * scale + bias + residual)`, and 0 where the mask is 0.
KILN_API void conv2d(Runtime& runtime, const Conv2dArgs& args, StreamRef stream = {});

/// The arguments of conv2d_backward(). Each gradient is optional. The scale is frozen, and has none.
struct Conv2dBackwardArgs {
  ConstTensor dy = {};
  ConstTensor x = {};
  ConstTensor weight = {};
  ConstTensor y = {};  ///< for ReLU
  ConstTensor scale = {};
  ConstTensor mask = {};  ///< is not needed with ReLU, since y is 0 wherever the mask is
  Tensor dx = {};
  Tensor dweight = {};  ///< of x's type or f32
  Tensor dbias = {};    ///< likewise
  Tensor dresidual = {};
  bool accumulate = false;  ///< adds to dweight and dbias
  ConvOptions options = {};
  Workspace workspace = {};
};

/// Computes the gradients of conv2d().
KILN_API void conv2d_backward(Runtime& runtime, const Conv2dBackwardArgs& args, StreamRef stream = {});

/// How a bottleneck block runs. Both passes must have the same options.
struct BottleneckOptions {
  std::int32_t stride = 1;

  /// Gives the stride to the 3 x 3 convolution, as torchvision and timm do, and not to the first, as Apex
  /// does.
  bool stride_in_middle = false;

  /// Makes x one band of rows of a taller image, whose other bands these neighbours have. Its height must
  /// then be a multiple of the stride.
  Neighbours* neighbours = nullptr;
  bool portable = false;  ///< as in ConvOptions
};

/// The arguments of bottleneck(). Each scale and bias is a frozen batch norm, as in Conv2dArgs.
struct BottleneckArgs {
  ConstTensor x = {};
  ConstTensor weight1 = {};  ///< [hidden, 1, 1, channels]
  ConstTensor scale1 = {};
  ConstTensor bias1 = {};
  ConstTensor weight2 = {};  ///< [hidden, 3, 3, hidden]
  ConstTensor scale2 = {};
  ConstTensor bias2 = {};
  ConstTensor weight3 = {};  ///< [filters, 1, 1, hidden]
  ConstTensor scale3 = {};
  ConstTensor bias3 = {};
  ConstTensor weight4 = {};  ///< [filters, 1, 1, channels]; optional if y is shaped like x
  ConstTensor scale4 = {};
  ConstTensor bias4 = {};
  Tensor hidden1 = {};  ///< with neighbours, it has a row of theirs above and below its own
  Tensor hidden2 = {};
  Tensor y = {};
  BottleneckOptions options = {};
  Workspace workspace = {};
};

/// Runs a bottleneck block, in which layer i is `conv(input, weight_i) * scale_i + bias_i`:
/// - `hidden1 = relu(layer1(x))`
/// - `hidden2 = relu(layer2(hidden1))`, with a padding of 1
/// - `y = relu(layer3(hidden2) + layer4(x))`, where layer 4 has the stride, or is x itself without weight4
KILN_API void bottleneck(Runtime& runtime, const BottleneckArgs& args, StreamRef stream = {});

/// The arguments of bottleneck_backward(). Each gradient is optional.
struct BottleneckBackwardArgs {
  ConstTensor dy = {};
  ConstTensor x = {};
  ConstTensor weight1 = {};
  ConstTensor scale1 = {};
  ConstTensor weight2 = {};
  ConstTensor scale2 = {};
  ConstTensor weight3 = {};
  ConstTensor scale3 = {};
  ConstTensor weight4 = {};
  ConstTensor scale4 = {};
  ConstTensor hidden1 = {};
  ConstTensor hidden2 = {};
  ConstTensor y = {};
  Tensor dx = {};
  Tensor dweight1 = {};  ///< of x's type or f32. With neighbours, it is this rank's share of the sum
  Tensor dweight2 = {};
  Tensor dweight3 = {};
  Tensor dweight4 = {};
  bool accumulate = false;  ///< adds to the gradients of the weights
  BottleneckOptions options = {};
  Workspace workspace = {};
};

/// Computes the gradients of bottleneck().
KILN_API void bottleneck_backward(Runtime& runtime, const BottleneckBackwardArgs& args,
                                  StreamRef stream = {});

/// Returns the scratch memory that conv2d() needs for these very tensors.
KILN_API std::size_t workspace_bytes(Runtime& runtime, const Conv2dArgs& args, StreamRef stream = {});

/// Returns the scratch memory that conv2d_backward() needs for these very tensors.
KILN_API std::size_t workspace_bytes(Runtime& runtime, const Conv2dBackwardArgs& args, StreamRef stream = {});

/// Returns the scratch memory that bottleneck() needs for these very tensors.
KILN_API std::size_t workspace_bytes(Runtime& runtime, const BottleneckArgs& args, StreamRef stream = {});

/// Returns the scratch memory that bottleneck_backward() needs for these very tensors.
KILN_API std::size_t workspace_bytes(Runtime& runtime, const BottleneckBackwardArgs& args,
                                     StreamRef stream = {});

}  // namespace kiln::ops

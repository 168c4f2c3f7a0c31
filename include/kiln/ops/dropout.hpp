/// @file
/// Dropout, and its settings, which several operations share.
#pragma once

#include <cstdint>

#include <kiln/export.hpp>
#include <kiln/runtime.hpp>
#include <kiln/stream.hpp>
#include <kiln/tensor.hpp>

namespace kiln::ops {

/// Says what to drop. The same seed and offset drop the same elements on any GPU, so give a backward pass
/// those of its forward pass, and each step of training another offset.
struct Dropout {
  float chance = 0;  ///< that an element is dropped, which is rounded to a multiple of 2^-15
  std::uint64_t seed = 0;
  std::uint64_t offset = 0;

  /// Optional: two i64 in device memory, which are added to the seed and the offset. With these, each launch
  /// of a graph can draw anew.
  ConstTensor random_state = {};
};

/// The arguments of dropout(). All tensors have one shape and one type.
struct DropoutArgs {
  ConstTensor x = {};
  Tensor y = {};              ///< may be x or the residual
  ConstTensor residual = {};  ///< optional
  Dropout dropout = {};
};

/// Zeroes some elements of x, scales the others so that the mean stays, and adds the residual. The same call
/// on the gradient of y, without a residual, gives that of x.
KILN_API void dropout(Runtime& runtime, const DropoutArgs& args, StreamRef stream = {});

}  // namespace kiln::ops

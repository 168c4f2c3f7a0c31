/// @file
/// The settings of dropout, which several operations share.
#pragma once

#include <cstdint>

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

}  // namespace kiln::ops

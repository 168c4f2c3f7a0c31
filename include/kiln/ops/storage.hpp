/// @file
/// Tensors to and from files, as their raw bytes in row-major order. <kiln/storage.hpp> says how they travel.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include <kiln/export.hpp>
#include <kiln/runtime.hpp>
#include <kiln/storage.hpp>
#include <kiln/stream.hpp>
#include <kiln/tensor.hpp>

namespace kiln::ops {

/// A tensor of any type and strides, and where its bytes start in a file.
template <class AnyTensor>
struct TensorAt {
  AnyTensor tensor = {};
  std::uint64_t offset = 0;
};

/// The arguments of load_tensors().
struct LoadTensorsArgs {
  std::string_view path = {};  ///< in UTF-8
  std::vector<TensorAt<Tensor>> tensors = {};
  StorageRoute route = StorageRoute::automatic;
};

/// Fills tensors from a file, as read_to_device() does.
KILN_API void load_tensors(Runtime& runtime, const LoadTensorsArgs& args, StreamRef stream = {});

/// The arguments of save_tensors().
struct SaveTensorsArgs {
  std::string_view path = {};  ///< in UTF-8
  std::vector<TensorAt<ConstTensor>> tensors = {};
  bool truncate = false;  ///< drops all that the file had
  StorageRoute route = StorageRoute::automatic;
};

/// Writes tensors to a file, as write_from_device() does.
KILN_API void save_tensors(Runtime& runtime, const SaveTensorsArgs& args, StreamRef stream = {});

}  // namespace kiln::ops

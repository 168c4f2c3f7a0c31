#include "checkpoint/transfer.hpp"

#include <vector>

#include <kiln/memory.hpp>
#include <kiln/ops/copy.hpp>

#include "runtime/access.hpp"

namespace kiln::checkpoint {
namespace {

/// Calls `move_copy(tensor, dense, range)` for each tensor that is not dense, and returns the others' ranges.
template <class Void, class MoveCopy>
std::vector<FileRange<Void>> dense_ranges(const ops::Call& call,
                                          std::span<const ops::TensorAt<BasicTensor<Void>>> tensors,
                                          MoveCopy move_copy) {
  if (call.is_capturing()) {
    call.refuse("a graph cannot capture the loading or saving of a checkpoint");
  }

  std::vector<FileRange<Void>> ranges;
  for (const auto& [tensor, offset] : tensors) {
    const std::size_t bytes = tensor.size() * size_of(tensor.dtype());
    if (tensor.is_dense()) {
      ranges.push_back({offset, tensor.data(), bytes});
    } else {
      DeviceBuffer<char> dense(call.runtime(), bytes, call.stream());
      move_copy(tensor, Tensor(dense.data(), tensor.dtype(), tensor.shape()),
                FileRange<Void>{offset, dense.data(), bytes});
    }
  }
  return ranges;
}

}  // namespace

void upload(Runtime& runtime, const storage::OpenFile& file, std::span<const ops::TensorAt<Tensor>> tensors,
            StreamRef stream) {
  const ops::Call call(runtime, stream, "Safetensors::load");
  const auto load_copy = [&](const Tensor& tensor, const Tensor& dense, const FileRange<void>& range) {
    storage::read_ranges(call, file, {&range, 1});
    ops::copy(runtime, {.from = dense, .to = tensor}, stream);
    detail::ContextScope(detail::Access::state(runtime)->gpus(), stream).synchronize();
  };
  storage::read_ranges(call, file, dense_ranges(call, tensors, load_copy));
}

void download(Runtime& runtime, const storage::OpenFile& file,
              std::span<const ops::TensorAt<ConstTensor>> tensors, StreamRef stream) {
  const ops::Call call(runtime, stream, "save_safetensors");
  const auto save_copy = [&](const ConstTensor& tensor, const Tensor& dense,
                             const FileRange<const void>& range) {
    ops::copy(runtime, {.from = tensor, .to = dense}, stream);
    storage::write_ranges(call, file, {&range, 1});
  };
  storage::write_ranges(call, file, dense_ranges(call, tensors, save_copy));
}

}  // namespace kiln::checkpoint

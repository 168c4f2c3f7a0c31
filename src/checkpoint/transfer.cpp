#include "checkpoint/transfer.hpp"

#include <algorithm>

#include <kiln/memory.hpp>
#include <kiln/ops/copy.hpp>

#include "core/fail.hpp"
#include "runtime/access.hpp"

namespace kiln::checkpoint {
namespace {

std::size_t bytes_of(const ConstTensor& tensor) {
  return tensor.size() * size_of(tensor.dtype());
}

/// Keeps a stream's context current, for copies that are waited for.
class Transfer {
 public:
  Transfer(Runtime& runtime, StreamRef stream)
      : runtime_(runtime), stream_(stream), scope_(detail::Access::state(runtime)->gpus(), stream) {
    if (scope_.is_capturing()) {
      fail(ErrorCode::invalid_argument, "a graph cannot capture the loading or saving of a checkpoint");
    }
  }

  /// Returns a dense tensor of the same shape and type, which lives as long as this.
  [[nodiscard]] Tensor dense_like(const ConstTensor& tensor) {
    dense_ = {runtime_, bytes_of(tensor), stream_};
    return {dense_.data(), tensor.dtype(), tensor.shape()};
  }

  void copy(const ConstTensor& from, const Tensor& to) const {
    ops::copy(runtime_, {.from = from, .to = to}, stream_);
    scope_.synchronize();
  }

  void copy(const char* from, char* to, std::size_t bytes) const {
    scope_.copy(to, from, bytes);
    scope_.synchronize();
  }

 private:
  Runtime& runtime_;
  StreamRef stream_;
  detail::ContextScope scope_;
  DeviceBuffer<char> dense_;
};

}  // namespace

void upload(Runtime& runtime, const Tensor& to, StreamRef stream,
            const std::function<std::string(std::size_t, std::size_t)>& read) {
  Transfer transfer(runtime, stream);
  const Tensor dense = to.is_dense() ? to : transfer.dense_like(to);
  for (std::size_t offset = 0; offset < bytes_of(to); offset += part_bytes) {
    const std::string part = read(offset, std::min(part_bytes, bytes_of(to) - offset));
    transfer.copy(part.data(), static_cast<char*>(dense.data()) + offset, part.size());
  }
  if (!to.is_dense()) {
    transfer.copy(dense, to);
  }
}

void download(Runtime& runtime, const ConstTensor& from, StreamRef stream,
              const std::function<void(std::string_view)>& write) {
  Transfer transfer(runtime, stream);
  const void* dense = from.data();
  if (!from.is_dense()) {
    const Tensor packed = transfer.dense_like(from);
    transfer.copy(from, packed);
    dense = packed.data();
  }

  std::string part;
  for (std::size_t offset = 0; offset < bytes_of(from); offset += part_bytes) {
    part.resize(std::min(part_bytes, bytes_of(from) - offset));
    transfer.copy(static_cast<const char*>(dense) + offset, part.data(), part.size());
    write(part);
  }
}

}  // namespace kiln::checkpoint

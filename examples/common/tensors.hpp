// Memory for the tensors of a model, and views of them. `generate` and `train` share this file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include <kiln/kiln.hpp>
#include <kiln/ops/map.hpp>

namespace example {

using kiln::DType;
using kiln::Tensor;

/// Owns the memory of some tensors.
class Arena {
 public:
  Arena(kiln::Runtime& runtime, kiln::StreamRef stream) : runtime_(runtime), stream_(stream) {}

  /// Returns a new, dense tensor of zeros.
  Tensor zeros(DType dtype, const kiln::Dims& shape) {
    auto& buffer =
        buffers_.emplace_back(runtime_, kiln::Layout(shape).size() * kiln::size_of(dtype), stream_);
    kiln::zero(runtime_, buffer.data(), buffer.size(), stream_);
    return {buffer.data(), dtype, shape};
  }

  /// Returns a new tensor that holds `values`.
  template <class T>
  Tensor holding(const std::vector<T>& values, const kiln::Dims& shape) {
    const Tensor tensor = zeros(kiln::dtype_of<T>, shape);
    buffers_.back().write(std::as_bytes(std::span(values)));
    return tensor;
  }

 private:
  kiln::Runtime& runtime_;
  kiln::StreamRef stream_;
  std::vector<kiln::DeviceBuffer<std::byte>> buffers_;
};

/// Returns `count` elements along an axis, from `first` on.
inline Tensor slice(const Tensor& tensor, int axis, std::int64_t first, std::int64_t count) {
  std::vector<std::int64_t> shape(tensor.shape().begin(), tensor.shape().end());
  shape.at(axis) = count;
  auto* const data = static_cast<std::byte*>(tensor.data());
  return {data + first * tensor.strides()[axis] * kiln::size_of(tensor.dtype()), tensor.dtype(), shape,
          tensor.strides()};
}

inline Tensor transposed(const Tensor& matrix) {
  return {matrix.data(),
          matrix.dtype(),
          {matrix.shape()[1], matrix.shape()[0]},
          {matrix.strides()[1], matrix.strides()[0]}};
}

/// Views a matrix with a row for each token as [batch, heads, tokens, head size], as attention takes it.
inline Tensor as_heads(const Tensor& matrix, std::int64_t batch, std::int64_t head_size) {
  const std::int64_t tokens = matrix.shape()[0] / batch;
  const std::int64_t stride = matrix.strides()[0];
  return {matrix.data(),
          matrix.dtype(),
          {batch, matrix.shape()[1] / head_size, tokens, head_size},
          {tokens * stride, head_size, stride, 1}};
}

/// Loads a tensor of a checkpoint, whichever type it is stored in. The names of some checkpoints have a
/// prefix.
inline void load(kiln::Runtime& runtime, const kiln::Safetensors& checkpoint, const std::string& name,
                 const Tensor& to, kiln::StreamRef stream) {
  const std::string prefixed = "transformer." + name;
  const std::string& found = checkpoint.tensors().contains(prefixed) ? prefixed : name;

  Arena arena(runtime, stream);
  const Tensor stored = arena.zeros(checkpoint.at(found).dtype.value_or(to.dtype()), to.shape());
  checkpoint.load(runtime, found, stored, stream);
  kiln::ops::convert(runtime, {.x = stored, .y = to}, stream);
  runtime.synchronize(stream);
}

}  // namespace example

// Moves a tensor's bytes between the host and the device a part at a time, so that the host never holds it
// all.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include <kiln/stream.hpp>
#include <kiln/tensor.hpp>

namespace kiln::checkpoint {

inline constexpr std::size_t part_bytes = std::size_t{4} << 20U;

/// Fills `to` in row-major order with the parts that `read(offset, bytes)` returns.
void upload(Runtime& runtime, const Tensor& to, StreamRef stream,
            const std::function<std::string(std::size_t, std::size_t)>& read);

/// Gives `write` the parts of `from` in row-major order.
void download(Runtime& runtime, const ConstTensor& from, StreamRef stream,
              const std::function<void(std::string_view)>& write);

}  // namespace kiln::checkpoint

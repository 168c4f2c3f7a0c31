/// @file
/// Device memory, and copies to and from it.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <vector>

#include <kiln/dtype.hpp>
#include <kiln/export.hpp>
#include <kiln/stream.hpp>
#include <kiln/tensor.hpp>

namespace kiln {

/// Queues a copy. The source and the destination may each be in host or device memory.
KILN_API void copy(Runtime& runtime, void* destination, const void* source, std::size_t bytes,
                   StreamRef stream = {});

/// Queues setting `bytes` of device memory to zero.
KILN_API void zero(Runtime& runtime, void* destination, std::size_t bytes, StreamRef stream = {});

/// Owns page-locked host memory. Copies to and from it run in the background, and kernels can address it.
class KILN_API PinnedBuffer {
 public:
  /// Allocates uninitialised bytes, which last no longer than the context of `stream`.
  PinnedBuffer(Runtime& runtime, std::size_t bytes, StreamRef stream = {});
  PinnedBuffer(PinnedBuffer&&) noexcept;
  PinnedBuffer& operator=(PinnedBuffer&&) noexcept;
  ~PinnedBuffer();

  /// Returns the address, which is the same on the host and on the device.
  [[nodiscard]] void* data() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

namespace detail {

/// The untyped part of a DeviceBuffer.
class KILN_API Allocation {
 public:
  Allocation() noexcept;
  Allocation(Runtime& runtime, std::size_t count, std::size_t element_size, StreamRef stream);
  Allocation(Allocation&&) noexcept;
  Allocation& operator=(Allocation&&) noexcept;
  ~Allocation();

  [[nodiscard]] void* data() const noexcept;
  [[nodiscard]] std::size_t count() const noexcept;

  void write(const void* host, std::size_t count, std::optional<StreamRef> stream);
  void read(void* host, std::size_t count, std::optional<StreamRef> stream) const;

  /// Returns `data()` after checking that a dense tensor of this shape fits.
  [[nodiscard]] void* data_for(const Dims& shape) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace detail

/// Owns an array in device memory.
///
/// Reads and writes wait until they have finished. They run after the work queued in the stream that the
/// buffer was made with, unless they name another stream. If the buffer was made with a Stream, it keeps that
/// stream alive.
template <DeviceValue T>
class DeviceBuffer {
 public:
  DeviceBuffer() = default;

  /// Allocates `size` uninitialised elements in the context of `stream`.
  DeviceBuffer(Runtime& runtime, std::size_t size, StreamRef stream = {})
      : allocation_(runtime, size, sizeof(T), stream) {}

  /// This overload is deleted because a 0 would mean a stream, although it reads as a fill value or a GPU.
  template <class Number>
    requires std::is_arithmetic_v<Number>
  DeviceBuffer(Runtime& runtime, std::size_t size, Number) = delete;

  /// Allocates a copy of `host`.
  DeviceBuffer(Runtime& runtime, std::span<const T> host, StreamRef stream = {})
      : DeviceBuffer(runtime, host.size(), stream) {
    write(host);
  }

  /// Allocates a copy of the elements in the braces. The braces do not give a shape.
  DeviceBuffer(Runtime& runtime, std::initializer_list<T> host, StreamRef stream = {})
      : DeviceBuffer(runtime, std::span(host.begin(), host.size()), stream) {}

  /// Returns the address of the first element on the device.
  [[nodiscard]] T* data() noexcept { return static_cast<T*>(allocation_.data()); }

  /// Returns the address of the first element on the device.
  [[nodiscard]] const T* data() const noexcept { return static_cast<const T*>(allocation_.data()); }

  /// Returns the number of elements.
  [[nodiscard]] std::size_t size() const noexcept { return allocation_.count(); }

  /// Overwrites the first `host.size()` elements.
  void write(std::span<const T> host, std::optional<StreamRef> stream = {}) {
    allocation_.write(host.data(), host.size(), stream);
  }

  /// Copies the first `host.size()` elements to `host`.
  void read(std::span<T> host, std::optional<StreamRef> stream = {}) const {
    allocation_.read(host.data(), host.size(), stream);
  }

  /// Returns a copy of all elements in host memory.
  [[nodiscard]] std::vector<T> to_vector(std::optional<StreamRef> stream = {}) const {
    // std::vector<bool> packs its bits, so the bytes are first read as char.
    std::vector<std::conditional_t<std::is_same_v<T, bool>, char, T>> host(size());
    allocation_.read(host.data(), host.size(), stream);
    if constexpr (std::is_same_v<T, bool>) {
      return {host.begin(), host.end()};
    } else {
      return host;
    }
  }

  /// Returns the first elements as a dense tensor. Throws if the buffer is too small for `shape`.
  [[nodiscard]] Tensor view(const Dims& shape)
    requires Element<T>
  {
    return {allocation_.data_for(shape), dtype_of<T>, shape};
  }

  /// Returns the first elements as a dense, read-only tensor. Throws if the buffer is too small for `shape`.
  [[nodiscard]] ConstTensor view(const Dims& shape) const
    requires Element<T>
  {
    return {allocation_.data_for(shape), dtype_of<T>, shape};
  }

 private:
  detail::Allocation allocation_;
};

}  // namespace kiln

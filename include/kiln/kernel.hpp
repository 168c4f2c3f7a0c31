#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <kiln/binary.hpp>
#include <kiln/export.hpp>
#include <kiln/stream.hpp>

namespace kiln {

/// An integer, or an enumerator that converts to one.
template <class T>
concept Extent = (std::integral<T> || std::is_enum_v<T>) && std::convertible_to<T, std::int64_t>;

/// The size of a grid or block. It is wider than CUDA's, so that a size out of range is refused, not wrapped.
struct Dim3 {
  std::int64_t x = 1;
  std::int64_t y = 1;
  std::int64_t z = 1;

  constexpr Dim3() = default;

  template <Extent X, Extent Y = int, Extent Z = int>
  constexpr Dim3(X width, Y height = 1, Z depth = 1) noexcept
      : x(static_cast<std::int64_t>(width)),
        y(static_cast<std::int64_t>(height)),
        z(static_cast<std::int64_t>(depth)) {}

  /// From CUDA's `dim3`, or anything like it.
  template <class Other>
    requires requires(Other size) { size.x + size.y + size.z; }
  constexpr Dim3(const Other& size) noexcept : Dim3(size.x, size.y, size.z) {}
};

struct LaunchConfig {
  Dim3 grid = {};
  Dim3 block = {};
  std::size_t shared_bytes = 0;  ///< dynamic shared memory, up to all that the device has
  StreamRef stream = {};
  Dim3 cluster = {};  ///< blocks per cluster, from sm_90 on; it must divide the grid

  /// Programmatic dependent launch: the kernel may start before the one in front has finished, and itself
  /// waits with `griddepcontrol.wait`. Ignored for code compiled below sm_90, and by drivers older than 12.3.
  bool early_start = false;
};

namespace detail {

class KernelState;

KILN_API void launch(KernelState& kernel, const LaunchConfig& config, void** arguments);
KILN_API const KernelInfo& load(KernelState& kernel, StreamRef stream);

/// Describes a host type as a kernel parameter, without needing RTTI.
template <class T>
Parameter parameter_of() {
  static_assert(std::is_trivially_copyable_v<T>, "a kernel argument is copied to the device as bytes");

  if constexpr (std::is_pointer_v<T>) {
    return {ParameterKind::pointer, sizeof(T), "a pointer"};
  } else if constexpr (std::is_floating_point_v<T>) {
    return {ParameterKind::floating, sizeof(T), sizeof(T) == sizeof(float) ? "float" : "double"};
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    return {ParameterKind::integer, sizeof(T), "an integer"};
  } else {
    return {ParameterKind::structure, sizeof(T), "a struct"};
  }
}

}  // namespace detail

template <class Signature>
class Kernel;

/// A kernel with the parameters that the host declared for it. It is cheap to copy and thread-safe, and it
/// keeps its runtime's state alive.
///
/// Its first use in a context compiles it or finds it in the cache, checks the declared parameters against
/// the real ones, and loads it. From then on a launch takes no lock and allocates nothing.
template <class... Parameters>
class Kernel<void(Parameters...)> {
 public:
  // Copied even when moved, so that there is no empty handle.
  Kernel(const Kernel&) = default;
  Kernel& operator=(const Kernel&) = default;
  ~Kernel() = default;

  /// Queues the kernel in `config.stream`.
  void launch(const LaunchConfig& config, const Parameters&... arguments) const {
    // The driver takes pointers to non-const, but only reads them.
    std::array<void*, sizeof...(Parameters)> pointers{
        const_cast<void*>(static_cast<const void*>(std::addressof(arguments)))...};
    detail::launch(*state_, config, pointers.data());
  }

  /// Does now, for the context of `stream`, all that the first launch would do. Loading can wait for running
  /// kernels, so load first any kernel that a running one will wait for.
  void load(StreamRef stream = {}) const { detail::load(*state_, stream); }

  /// Loads the kernel and returns what the compiler reported of it.
  [[nodiscard]] KernelInfo info(StreamRef stream = {}) const { return detail::load(*state_, stream); }

 private:
  friend class Program;

  explicit Kernel(std::shared_ptr<detail::KernelState> state) : state_(std::move(state)) {}

  static std::vector<Parameter> parameters() { return {detail::parameter_of<Parameters>()...}; }

  std::shared_ptr<detail::KernelState> state_;
};

}  // namespace kiln

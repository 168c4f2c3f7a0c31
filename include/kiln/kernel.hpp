#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <kiln/binary.hpp>
#include <kiln/export.hpp>
#include <kiln/launch.hpp>
#include <kiln/stream.hpp>
#include <kiln/variable.hpp>

struct CUfunc_st;  // what both CUfunction and cudaFunction_t point to

namespace kiln {

struct OccupancyQuery {
  int block = 0;  ///< threads, or 0 for the largest of the sizes that keep the most threads resident
  std::size_t shared_bytes = 0;             ///< dynamic shared memory that each block takes
  std::size_t shared_bytes_per_thread = 0;  ///< and as much again for each of its threads
  StreamRef stream = {};
};

struct Occupancy {
  int block = 0;
  std::size_t shared_bytes = 0;  ///< dynamic, in all
  int blocks_per_multiprocessor = 0;

  /// The blocks that the whole GPU runs at once, and so the most of a cooperative launch.
  std::int64_t grid = 0;
};

namespace detail {

/// A kernel's parameters, if the host has declared them.
using Declared = std::optional<std::vector<Parameter>>;

template <class... Parameters>
Declared declared_by(void (* /*signature*/)(Parameters...)) {
  return std::vector<Parameter>{parameter_of<Parameters>()...};
}

template <class Signature>
Declared declared() {
  if constexpr (std::is_void_v<Signature>) {
    return std::nullopt;
  } else {
    return declared_by(static_cast<Signature*>(nullptr));
  }
}

}  // namespace detail

/// What every kernel offers beside its launch. Each function first loads it for the context of `stream`.
///
/// A kernel is cheap to copy and thread-safe, and it keeps its runtime's state alive. Its first use in a
/// context compiles it or finds it in the cache, checks the declared parameters against the real ones, and
/// loads it. From then on a launch takes no lock and allocates nothing.
class KILN_API KernelBase {
 public:
  /// `Program::kernel` makes them.
  explicit KernelBase(std::shared_ptr<detail::KernelState> state) : state_(std::move(state)) {}

  // Copied even when moved, so that there is no empty handle.
  KernelBase(const KernelBase&) = default;
  KernelBase& operator=(const KernelBase&) = default;
  ~KernelBase() = default;

  /// Does now all that the first launch would do. Loading can wait for running
  /// kernels, so load first any kernel that a running one will wait for.
  void load(StreamRef stream = {}) const;

  /// Its parameters, registers, shared memory and spills.
  [[nodiscard]] KernelInfo info(StreamRef stream = {}) const;

  /// Throws if not even one block fits.
  [[nodiscard]] Occupancy occupancy(const OccupancyQuery& query = {}) const;

  /// A variable of this kernel's binary, such as "table" or "filter::taps". Its size must be a multiple of
  /// T's.
  template <class T>
  [[nodiscard]] Variable<T> variable(std::string_view name, StreamRef stream = {}) const {
    return Variable<T>({state_, name, sizeof(T), stream});
  }

  /// The driver's function in that context, for anything else. It is valid until the program is unloaded.
  [[nodiscard]] CUfunc_st* handle(StreamRef stream = {}) const;

 protected:
  void launch_unchecked(const LaunchConfig& config, void** arguments) const;
  void launch_checked(const LaunchConfig& config, std::span<const Argument> arguments) const;

 private:
  std::shared_ptr<detail::KernelState> state_;
};

template <class Signature = void>
class Kernel;

/// A kernel with the parameters that the host declared for it.
template <class... Parameters>
class Kernel<void(Parameters...)> : public KernelBase {
 public:
  using KernelBase::KernelBase;

  /// Queues the kernel in `config.stream`.
  void launch(const LaunchConfig& config, const Parameters&... arguments) const {
    // The driver takes pointers to non-const, but only reads them.
    std::array<void*, sizeof...(Parameters)> pointers{
        const_cast<void*>(static_cast<const void*>(std::addressof(arguments)))...};
    launch_unchecked(config, pointers.data());
  }
};

/// A kernel whose arguments are listed at run time, and checked at each launch.
template <>
class Kernel<void> : public KernelBase {
 public:
  using KernelBase::KernelBase;

  /// Queues the kernel in `config.stream`.
  void launch(const LaunchConfig& config, std::span<const Argument> arguments) const {
    launch_checked(config, arguments);
  }

  void launch(const LaunchConfig& config, std::initializer_list<Argument> arguments = {}) const {
    launch_checked(config, {arguments.begin(), arguments.size()});
  }
};

}  // namespace kiln

/// @file
/// Device memory that the ranks on one machine share.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include <kiln/export.hpp>
#include <kiln/stream.hpp>

namespace kiln {

/// Each rank makes a pool of the same sizes, and can then address the pools of all ranks. A rank is a
/// process, or one GPU or thread of a process. Copies share the pool. Only one thread may use it at a time.
///
/// Ranks must allocate the same sizes in the same order, so that an allocation has one offset in all pools.
class KILN_API PeerPool {
 public:
  /// Tells other ranks where a pool is. Send it to them as bytes, in any way.
  using Handle = std::array<std::byte, 128>;

  /// The two parts of a pool. `reset` frees all of the second.
  enum class Region : std::uint8_t { permanent, resettable };

  static constexpr std::size_t alignment = 256;  ///< of each allocation

  /// Allocates the pool in the context of `stream`, fills it with zeros, and waits for that.
  PeerPool(Runtime& runtime, std::size_t permanent_bytes, std::size_t resettable_bytes,
           StreamRef stream = {});

  /// Returns the handle of this rank's pool.
  [[nodiscard]] Handle handle() const;

  /// Opens the pools of all ranks, whose `handles` are in the order of the ranks and include this one's. Call
  /// it once. A rank must keep its pool until the others have finished their work with it.
  void connect(std::span<const Handle> handles);

  /// Returns this rank's place among the handles. Before `connect`, it is the only rank.
  [[nodiscard]] int rank() const;

  /// Returns how many ranks there are.
  [[nodiscard]] int ranks() const;

  /// Says whether `connect` has succeeded.
  [[nodiscard]] bool is_connected() const;

  /// Returns the offset of so many new bytes. Throws if the region has too few left.
  [[nodiscard]] std::size_t allocate(std::size_t bytes, Region region);

  /// Frees all of the resettable region. It neither waits nor changes any byte.
  void reset();

  /// Returns the address at which this rank's kernels reach an `offset` of the pool of any `rank`.
  [[nodiscard]] void* address(int rank, std::size_t offset) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace kiln

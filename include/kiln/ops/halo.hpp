/// @file
/// Exchanging the edges of a tensor that is split across ranks.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>

#include <kiln/export.hpp>
#include <kiln/ops/common.hpp>
#include <kiln/peer_pool.hpp>
#include <kiln/runtime.hpp>
#include <kiln/stream.hpp>
#include <kiln/tensor.hpp>

struct ncclComm;  // what ncclComm_t points to

namespace kiln::ops {

/// Names a new communicator of NCCL. One rank makes it, and sends it to the others in any way.
using NcclId = std::array<std::byte, 128>;

/// Opens NCCL, and returns a new id.
KILN_API NcclId make_nccl_id(Runtime& runtime);

/// Connects a rank with the one below it and the one above, through peer memory or NCCL. The first and the
/// last rank have only one neighbour. All ranks must make the same exchanges in the same order, each in one
/// stream.
///
/// No wait for a neighbour lasts longer than the timeout. After it, what was to arrive has all bits set,
/// which is NaN, and `check` and all later exchanges throw `peer_failed`. Only one thread may use it at a
/// time.
class Neighbours {
 public:
  using Seconds = std::chrono::duration<double>;  ///< from a millisecond to a year

  static constexpr Seconds default_timeout{60};  ///< is long enough for a neighbour to compile its kernels

  /// Exchanges halos of up to `most_halo_bytes` each through a connected `pool`, and takes `pool_bytes` of
  /// its permanent region.
  KILN_API Neighbours(Runtime& runtime, PeerPool pool, std::size_t most_halo_bytes,
                      Seconds timeout = default_timeout, StreamRef stream = {});

  /// Makes a communicator of NCCL 2.14 or later for the GPU of `stream`, and waits for all `ranks` to do so.
  KILN_API Neighbours(Runtime& runtime, const NcclId& id, int rank, int ranks,
                      Seconds timeout = default_timeout, StreamRef stream = {});

  /// Uses the host's communicator, which must outlive this. A timeout ends with `ncclCommAbort`, after which
  /// the host must neither use nor destroy it.
  KILN_API Neighbours(Runtime& runtime, ncclComm* communicator, Seconds timeout = default_timeout,
                      StreamRef stream = {});

  Neighbours(const Neighbours&) = delete;
  Neighbours& operator=(const Neighbours&) = delete;

  /// Waits for the last exchange that was queued. Graphs that hold exchanges must have finished.
  KILN_API ~Neighbours();

  /// Returns what the first constructor takes from its pool.
  KILN_API static std::size_t pool_bytes(std::size_t most_halo_bytes);

  /// Chooses other neighbours, as for a ring or for groups of ranks. A negative rank is none. With a pool, it
  /// must come before the first exchange.
  KILN_API void choose(int lower, int upper);

  /// Throws `peer_failed` if an exchange has failed. It does not wait, so call it after waiting for the
  /// stream.
  KILN_API void check() const;

  /// The part that operations use.
  class Link;

  /// Returns that part.
  [[nodiscard]] Link& link() const { return *link_; }

 private:
  std::unique_ptr<Link> link_;
};

/// The arguments of neighbour_exchange(). All tensors have one shape of up to four axes, one type, which may
/// be any, and any strides. They are fastest with the dense axis last.
struct NeighbourExchangeArgs {
  ConstTensor to_lower = {};
  ConstTensor to_upper = {};
  Tensor from_lower = {};  ///< gets the lower neighbour's to_upper, or zeros if there is none
  Tensor from_upper = {};  ///< gets the upper neighbour's to_lower, likewise
  Neighbours* neighbours = nullptr;
};

/// Sends a tensor to each neighbour, and receives one from each.
KILN_API void neighbour_exchange(Runtime& runtime, const NeighbourExchangeArgs& args, StreamRef stream = {});

/// The arguments of halo_exchange().
struct HaloExchangeArgs {
  Tensor x = {};  ///< along the axis it has a halo, this rank's own slices, and another halo
  std::int32_t axis = 1;
  std::int32_t halo = 1;  ///< the slices of each halo, and at most as many as the rank owns
  Neighbours* neighbours = nullptr;
};

/// Fills each halo of x with the nearest slices of the neighbour on that side, or with zeros if there is
/// none.
KILN_API void halo_exchange(Runtime& runtime, const HaloExchangeArgs& args, StreamRef stream = {});

}  // namespace kiln::ops

// A link takes packed halos from one rank to its neighbours, through peer memory or NCCL.
#pragma once

#include <array>
#include <memory>
#include <optional>

#include <kiln/event.hpp>
#include <kiln/memory.hpp>
#include <kiln/ops/halo.hpp>

#include "cuda/communicator.hpp"
#include "halo/params.hpp"
#include "ops/common/shipped.hpp"

namespace kiln::ops {

class Neighbours::Link {
 public:
  /// Says where the packed halos of one exchange lie, by side.
  struct Buffers {
    std::array<char*, 2> outgoing;
    std::array<char*, 2> incoming;
    std::size_t slot_bytes;
  };

  Link(const Call& call, PeerPool pool, std::size_t most_halo_bytes, Seconds timeout);
  Link(const Call& call, const NcclId& id, int rank, int ranks, Seconds timeout);
  Link(const Call& call, ncclComm* communicator, Seconds timeout);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  static std::size_t pool_bytes(std::size_t most_halo_bytes);

  void choose(int lower, int upper);
  void check() const;

  /// Refuses a call that cannot exchange halos of so many bytes. Call it before anything is queued.
  void check_call(const Call& call, std::size_t bytes) const;

  [[nodiscard]] std::size_t scratch_bytes(std::size_t bytes) const;
  [[nodiscard]] Buffers buffers(std::size_t bytes, char* scratch) const;

  /// Queues what takes the packed halos across, if they are not there yet, and describes the meeting after
  /// it.
  [[nodiscard]] HaloMeetingParams transfer(const Call& call, const Buffers& buffers, std::size_t bytes);

  /// Marks the end of an exchange, for the destructor to wait for.
  void mark_end(const Call& call);

  [[nodiscard]] HaloMailbox* mailbox() const { return mailbox_; }
  [[nodiscard]] HaloProgress* progress() const { return static_cast<HaloProgress*>(progress_.data()); }

 private:
  Link(const Call& call, Seconds timeout);

  void take_rank(int rank, int ranks);
  void make_own_mailbox(const Call& call);
  [[nodiscard]] cuda::WatchedCommunicator::Watch watch() const;

  /// Returns a neighbour's mailbox in the pool, or null.
  [[nodiscard]] char* mailbox_of(std::size_t side) const;

  Seconds timeout_;
  std::uint64_t context_id_;
  PinnedBuffer progress_;
  Event last_end_;
  int rank_ = 0;
  int ranks_ = 0;
  std::array<int, 2> peers_{};
  bool has_exchanged_ = false;
  HaloMailbox* mailbox_ = nullptr;

  std::optional<PeerPool> pool_;
  std::size_t offset_ = 0;
  std::size_t most_halo_bytes_ = 0;

  DeviceBuffer<HaloMailbox> own_mailbox_;
  std::unique_ptr<cuda::WatchedCommunicator> communicator_;  // last, because its thread reads the progress
};

}  // namespace kiln::ops

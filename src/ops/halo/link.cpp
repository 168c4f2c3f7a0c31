#include "ops/halo/link.hpp"

#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "ops/common/row_plan.hpp"

namespace kiln::ops {
namespace {

/// The kernels count a halo's bytes in 32 bits.
constexpr std::size_t largest_halo_bytes = std::size_t{1} << 31U;

static_assert(sizeof(HaloMailbox) <= PeerPool::alignment);

std::size_t room_for(std::size_t halo_bytes) {
  if (halo_bytes > largest_halo_bytes) {
    fail(ErrorCode::invalid_argument, "a halo has {} bytes, but can have at most 2 GiB", halo_bytes);
  }
  return divide_up(static_cast<std::int64_t>(halo_bytes), PeerPool::alignment) * PeerPool::alignment;
}

cuda::Nccl any_nccl(const Call& call) {
  const LibraryPaths paths = call.library_paths();
  return cuda::Nccl::of_host_or_installed(paths.nccl, paths.nvrtc);
}

/// Keeps a pool until the process ends. A neighbour that was only late may still write to it.
void keep_for_late_neighbours(PeerPool pool) {
  static std::mutex mutex;
  static auto* const kept = new std::vector<PeerPool>();
  const std::scoped_lock lock(mutex);
  kept->push_back(std::move(pool));
}

}  // namespace

Neighbours::Link::Link(const Call& call, Seconds timeout)
    : timeout_(timeout),
      context_id_(call.context_id()),
      progress_(call.runtime(), sizeof(HaloProgress), call.stream()),
      last_end_(call.runtime(), call.stream()) {
  if (!Range{1e-3, 366 * 86400.0}.has(timeout.count())) {
    refuse(call, "the timeout is {} s, but must be from a millisecond to a year", timeout.count());
  }
  call.refuse_capture();
  *progress() = {};
}

Neighbours::Link::Link(const Call& call, PeerPool pool, std::size_t most_halo_bytes, Seconds timeout)
    : Link(call, timeout) {
  if (!pool.is_connected()) {
    call.refuse("the pool must be connected first");
  }
  take_rank(pool.rank(), pool.ranks());
  most_halo_bytes_ = room_for(most_halo_bytes);
  offset_ = pool.allocate(pool_bytes(most_halo_bytes), PeerPool::Region::permanent);
  mailbox_ = static_cast<HaloMailbox*>(pool.address(rank_, offset_));
  pool_ = std::move(pool);
}

Neighbours::Link::Link(const Call& call, const NcclId& id, int rank, int ranks, Seconds timeout)
    : Link(call, timeout) {
  if (rank < 0 || rank >= ranks) {
    refuse(call, "there is no rank {} among {}", rank, ranks);
  }
  take_rank(rank, ranks);
  make_own_mailbox(call);
  communicator_ = std::make_unique<cuda::WatchedCommunicator>(any_nccl(call), id, rank, ranks, watch());
}

Neighbours::Link::Link(const Call& call, ncclComm* communicator, Seconds timeout) : Link(call, timeout) {
  if (communicator == nullptr) {
    call.refuse("the communicator is null");
  }
  const cuda::Nccl nccl = cuda::Nccl::of_host(call.library_paths().nccl);
  take_rank(nccl.rank(communicator), nccl.ranks(communicator));
  make_own_mailbox(call);
  communicator_ = std::make_unique<cuda::WatchedCommunicator>(nccl, communicator, watch());
}

Neighbours::Link::~Link() {
  try {
    last_end_.synchronize();
    if (pool_ && std::atomic_ref(progress()->fault) != HaloFault::none) {
      keep_for_late_neighbours(*pool_);
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a failed GPU runs no exchange
  }
}

void Neighbours::Link::mark_end(const Call& call) {
  if (!call.is_capturing()) {
    last_end_.record(call.stream());
  }
}

void Neighbours::Link::take_rank(int rank, int ranks) {
  rank_ = rank;
  ranks_ = ranks;
  peers_ = {rank - 1, rank + 1 < ranks ? rank + 1 : -1};
}

void Neighbours::Link::make_own_mailbox(const Call& call) {
  own_mailbox_ = DeviceBuffer(call.runtime(), {HaloMailbox{}}, call.stream());
  mailbox_ = own_mailbox_.data();
}

cuda::WatchedCommunicator::Watch Neighbours::Link::watch() const {
  HaloProgress* const shared = progress();
  return {timeout_,
          [shared] {
            const unsigned started = std::atomic_ref(shared->started);
            return started != std::atomic_ref(shared->finished) ? std::optional(started) : std::nullopt;
          },
          [shared] { std::atomic_ref(shared->fault) = HaloFault::timeout; }};
}

std::size_t Neighbours::Link::pool_bytes(std::size_t most_halo_bytes) {
  return PeerPool::alignment + 4 * room_for(most_halo_bytes);
}

void Neighbours::Link::choose(int lower, int upper) {
  if (std::max(lower, upper) >= ranks_) {
    fail(ErrorCode::invalid_argument, "there is no rank {} among {}", std::max(lower, upper), ranks_);
  }
  const std::array chosen = {std::max(lower, -1), std::max(upper, -1)};
  if (pool_ && has_exchanged_ && chosen != peers_) {
    fail(ErrorCode::invalid_argument, "neighbours in a pool cannot change after the first exchange");
  }
  peers_ = chosen;
}

void Neighbours::Link::check() const {
  const HaloFault fault = std::atomic_ref(progress()->fault);
  if (fault == HaloFault::none) {
    return;
  }
  std::string cause = formatted("a neighbour has died, or did not arrive within {} s", timeout_.count());
  if (fault == HaloFault::other_size) {
    cause = "a neighbour sent a halo of another size";
  } else if (fault == HaloFault::neighbour_failed) {
    cause = "an exchange of a neighbour has failed";
  }
  fail(ErrorCode::peer_failed, "rank {} of {} can exchange no more halos: {}", rank_, ranks_, cause);
}

void Neighbours::Link::check_call(const Call& call, std::size_t bytes) const {
  check();
  if (call.context_id() != context_id_) {
    call.refuse("the neighbours were made for another GPU or context than the stream's");
  }
  if (const std::size_t room = room_for(bytes); pool_ && room > most_halo_bytes_) {
    refuse(call, "a halo has {} bytes, but the neighbours were made for at most {}", bytes, most_halo_bytes_);
  }
}

char* Neighbours::Link::mailbox_of(std::size_t side) const {
  return pool_ && peers_.at(side) >= 0 ? static_cast<char*>(pool_->address(peers_.at(side), offset_))
                                       : nullptr;
}

std::size_t Neighbours::Link::scratch_bytes(std::size_t bytes) const {
  return pool_ ? 0 : 4 * room_for(bytes);
}

Neighbours::Link::Buffers Neighbours::Link::buffers(std::size_t bytes, char* scratch) const {
  Buffers buffers{{}, {}, 2 * most_halo_bytes_};
  for (const std::size_t side : {0, 1}) {
    if (peers_.at(side) >= 0 && pool_) {
      buffers.outgoing.at(side) = mailbox_of(side) + PeerPool::alignment + (1 - side) * most_halo_bytes_;
      buffers.incoming.at(side) =
          reinterpret_cast<char*>(mailbox_) + PeerPool::alignment + side * most_halo_bytes_;
    } else if (peers_.at(side) >= 0) {
      buffers.outgoing.at(side) = scratch + side * room_for(bytes);
      buffers.incoming.at(side) = scratch + (2 + side) * room_for(bytes);
    }
  }
  return buffers;
}

HaloMeetingParams Neighbours::Link::transfer(const Call& call, const Buffers& buffers, std::size_t bytes) {
  has_exchanged_ = true;

  // NCCL pairs the transfers between two ranks in order, which matters if one rank is both neighbours.
  using Transfer = cuda::WatchedCommunicator::Transfer;
  const std::array<Transfer, 4> transfers = {{{true, peers_[0], buffers.outgoing[0]},
                                              {true, peers_[1], buffers.outgoing[1]},
                                              {false, peers_[1], buffers.incoming[1]},
                                              {false, peers_[0], buffers.incoming[0]}}};
  if (communicator_ && !communicator_->exchange(transfers, bytes, call.stream().handle())) {
    std::atomic_ref(progress()->fault) = HaloFault::timeout;
  }
  return {mailbox_,
          {reinterpret_cast<HaloMailbox*>(mailbox_of(0)), reinterpret_cast<HaloMailbox*>(mailbox_of(1))},
          progress(),
          static_cast<unsigned long long>(timeout_.count() * 1e9),
          static_cast<unsigned>(bytes)};
}

NcclId make_nccl_id(Runtime& runtime) {
  return any_nccl(Call(runtime, {}, "make_nccl_id")).new_id();
}

Neighbours::Neighbours(Runtime& runtime, PeerPool pool, std::size_t most_halo_bytes, Seconds timeout,
                       StreamRef stream)
    : link_(std::make_unique<Link>(Call(runtime, stream, "Neighbours"), std::move(pool), most_halo_bytes,
                                   timeout)) {}

Neighbours::Neighbours(Runtime& runtime, const NcclId& id, int rank, int ranks, Seconds timeout,
                       StreamRef stream)
    : link_(std::make_unique<Link>(Call(runtime, stream, "Neighbours"), id, rank, ranks, timeout)) {}

Neighbours::Neighbours(Runtime& runtime, ncclComm* communicator, Seconds timeout, StreamRef stream)
    : link_(std::make_unique<Link>(Call(runtime, stream, "Neighbours"), communicator, timeout)) {}

Neighbours::~Neighbours() = default;

std::size_t Neighbours::pool_bytes(std::size_t most_halo_bytes) {
  return Link::pool_bytes(most_halo_bytes);
}

void Neighbours::choose(int lower, int upper) {
  link_->choose(lower, upper);
}

void Neighbours::check() const {
  link_->check();
}

}  // namespace kiln::ops

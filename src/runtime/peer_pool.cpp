#include <algorithm>
#include <bit>
#include <cstring>
#include <deque>
#include <random>
#include <vector>

#include <kiln/memory.hpp>
#include <kiln/peer_pool.hpp>

#include "core/fail.hpp"
#include "platform/process.hpp"
#include "runtime/resource.hpp"

namespace kiln {

/// This is what a handle holds. The driver's handle cannot be opened in the process that made it, so ranks
/// of one process use the address.
struct PoolIdentity {  // NOLINT(misc-use-internal-linkage): the state of a public class holds one
  std::array<char, 8> magic;
  std::uint64_t process;
  std::uint64_t permanent_bytes;
  std::uint64_t resettable_bytes;
  CUdeviceptr address;
  CUcontext context;
  std::int64_t device;
  std::uint64_t unused;
  CUipcMemHandle memory;
};

namespace {

constexpr std::array<char, 8> pool_magic = {'k', 'i', 'l', 'n', 'p', 'o', 'o', 'l'};

/// Returns a number that no other process has. Two containers may give their processes the same id.
std::uint64_t process_token() {
  static const std::uint64_t token = std::uint64_t{std::random_device()()} << 32U;
  return token + static_cast<std::uint64_t>(platform::process_id());
}

std::size_t aligned_for_pool(std::size_t bytes) {
  if (bytes > std::size_t{1} << 60U) {
    fail(ErrorCode::invalid_argument, "a pool of peer memory cannot have {} bytes", bytes);
  }
  return (bytes + PeerPool::alignment - 1) / PeerPool::alignment * PeerPool::alignment;
}

}  // namespace

struct PeerPool::State {
  struct Arena {
    std::size_t begin;
    std::size_t next;
    std::size_t end;
  };

  State(Runtime& given, std::size_t permanent, std::size_t resettable, StreamRef stream)
      : runtime(detail::Access::share(given)),
        arenas{{{0, 0, permanent}, {permanent, permanent, permanent + resettable}}},
        memory(given, std::max(permanent + resettable, alignment), stream),
        addresses{memory.data()} {
    const detail::ContextScope scope(gpus(), stream);
    zero(given, memory.data(), memory.size(), stream);
    scope.synchronize();
    identity = {
        pool_magic,      process_token(),        permanent, resettable, cuda::device_address(memory.data()),
        scope.context(), scope.device().ordinal, 0,         {}};
    scope.driver().check(scope.driver().ipc_export(&identity.memory, identity.address),
                         "share device memory with other processes");
  }

  [[nodiscard]] detail::Gpus& gpus() const { return detail::Access::state(*runtime)->gpus(); }

  void check_peer(std::size_t peer, const PoolIdentity& other) const {
    if (other.magic != pool_magic) {
      fail(ErrorCode::invalid_argument, "what rank {} gave is not the handle of a pool", peer);
    }
    if (other.permanent_bytes != identity.permanent_bytes ||
        other.resettable_bytes != identity.resettable_bytes) {
      fail(ErrorCode::invalid_argument, "the pool of rank {} has {} and {} bytes, but this one has {} and {}",
           peer, other.permanent_bytes, other.resettable_bytes, identity.permanent_bytes,
           identity.resettable_bytes);
    }
  }

  /// Returns the address of another rank's pool in this rank's context.
  CUdeviceptr open(std::size_t peer, const PoolIdentity& other) {
    const detail::ContextScope scope(gpus(), identity.context);
    const std::string action = formatted(
        "open the pool of rank {}, which must be on a GPU of this machine that this one can reach", peer);
    if (other.process != identity.process) {
      return opened
          .emplace_back(*runtime, StreamRef(), action,
                        [&](const cuda::Driver& driver, CUdeviceptr* address) {
                          return driver.ipc_open(address, other.memory, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
                        })
          .handle();
    }
    if (other.device != identity.device) {
      const CUresult result = scope.driver().enable_peer_access(other.context, 0);
      scope.driver().check(result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED ? CUDA_SUCCESS : result, action);
    }
    return other.address;
  }

  std::shared_ptr<Runtime> runtime;
  std::array<Arena, 2> arenas;
  DeviceBuffer<char> memory;
  PoolIdentity identity{};
  std::deque<detail::Resource<CUdeviceptr, &cuda::Driver::ipc_close>> opened;
  std::vector<char*> addresses;
  int rank = 0;
  bool is_connected = false;
};

PeerPool::PeerPool(Runtime& runtime, std::size_t permanent_bytes, std::size_t resettable_bytes,
                   StreamRef stream)
    : state_(std::make_shared<State>(runtime, aligned_for_pool(permanent_bytes),
                                     aligned_for_pool(resettable_bytes), stream)) {}

PeerPool::Handle PeerPool::handle() const {
  return std::bit_cast<Handle>(state_->identity);
}

void PeerPool::connect(std::span<const Handle> handles) {
  if (state_->is_connected) {
    fail(ErrorCode::invalid_argument, "this pool is connected already");
  }
  if (const auto count = std::ranges::count(handles, handle()); count != 1) {
    fail(ErrorCode::invalid_argument, "the {} handles must have this pool's own once, but have it {} times",
         handles.size(), count);
  }
  for (std::size_t peer = 0; peer < handles.size(); ++peer) {
    state_->check_peer(peer, std::bit_cast<PoolIdentity>(handles[peer]));
  }

  std::vector<char*> addresses;
  state_->opened.clear();
  for (std::size_t peer = 0; peer < handles.size(); ++peer) {
    addresses.push_back(
        reinterpret_cast<char*>(state_->open(peer, std::bit_cast<PoolIdentity>(handles[peer]))));
  }
  state_->addresses = std::move(addresses);
  state_->rank = static_cast<int>(std::ranges::find(handles, handle()) - handles.begin());
  state_->is_connected = true;
}

int PeerPool::rank() const {
  return state_->rank;
}

int PeerPool::ranks() const {
  return static_cast<int>(state_->addresses.size());
}

bool PeerPool::is_connected() const {
  return state_->is_connected;
}

std::size_t PeerPool::allocate(std::size_t bytes, Region region) {
  State::Arena& arena = state_->arenas.at(region == Region::permanent ? 0 : 1);
  if (bytes > arena.end - arena.next) {
    fail(ErrorCode::invalid_argument,
         "cannot allocate {} bytes of peer memory: the pool's {} region has {} of {} left", bytes,
         region == Region::permanent ? "permanent" : "resettable", arena.end - arena.next,
         arena.end - arena.begin);
  }
  return std::exchange(arena.next, arena.next + aligned_for_pool(bytes));
}

void PeerPool::reset() {
  state_->arenas.back().next = state_->arenas.back().begin;
}

void* PeerPool::address(int rank, std::size_t offset) const {
  if (rank < 0 || rank >= ranks() || offset > state_->arenas.back().end) {
    fail(ErrorCode::invalid_argument, "there is no offset {} in rank {} of a pool with {} bytes and {} ranks",
         offset, rank, state_->arenas.back().end, ranks());
  }
  return state_->addresses[static_cast<std::size_t>(rank)] + offset;
}

}  // namespace kiln

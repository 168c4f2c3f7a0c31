#include "harness/barriers.hpp"

#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "harness/running.hpp"
#include "stand_in/machine.hpp"

namespace harness {
namespace {

struct Load {
  int bytes;
  std::function<void()> land;
};

struct PhaseBarrier {
  int arrivals = 0;  ///< that each phase takes
  int awaited_arrivals = 0;
  int awaited_bytes = 0;
  unsigned phase = 0;
  std::vector<Load> loads = {};

  void end_phase_if_complete() {
    if (awaited_arrivals == 0 && awaited_bytes == 0) {
      ++phase;
      awaited_arrivals = arrivals;
    }
  }
};

struct NamedBarrier {
  int arrived = 0;
  int openings = 0;
};

struct BlockBarriers {
  std::map<void*, PhaseBarrier> phased;
  std::array<NamedBarrier, 16> named;
  std::map<unsigned, std::vector<std::function<void()>>> stores;  ///< that each thread has started
};

/// Returns those of each block of the cluster.
std::map<unsigned, BlockBarriers>& all_barriers() {
  static std::map<unsigned, BlockBarriers> all;
  return all;
}

BlockBarriers& own_barriers() {
  return all_barriers()[block_rank()];
}

PhaseBarrier& barrier_at(void* address, unsigned block = block_rank()) {
  std::map<void*, PhaseBarrier>& phased = all_barriers()[block].phased;
  const auto found = phased.find(address);
  if (found == phased.end()) {
    stop_kernel("uses a barrier that was not initialised, or whose block has ended");
  }
  return found->second;
}

unsigned shared_address_of(const void* to, int bytes, unsigned alignment) {
  const auto offset = static_cast<std::size_t>(static_cast<const char*>(to) - dynamic_shared().data());
  if (offset % alignment != 0 || offset + bytes > dynamic_shared().size()) {
    stop_kernel("loads to an address that is not aligned, or is outside shared memory");
  }
  return first_shared_address + static_cast<unsigned>(offset);
}

void initialise(void* barrier, int arrivals) {
  shared_address_of(barrier, 8, 8);
  own_barriers().phased[barrier] = {.arrivals = arrivals, .awaited_arrivals = arrivals};
}

void arrive_at(PhaseBarrier& barrier, int expected_bytes) {
  if (barrier.awaited_arrivals-- == 0) {
    stop_kernel("arrives at a barrier more often than its phase takes");
  }
  barrier.awaited_bytes += expected_bytes;
  barrier.end_phase_if_complete();
}

void arrive(void* address, int expected_bytes) {
  arrive_at(barrier_at(address), expected_bytes);
}

void arrive_in_block(void* address, unsigned block) {
  arrive_at(barrier_at(address, block), 0);
}

void await_phase(void* address, unsigned parity) {
  PhaseBarrier& barrier = barrier_at(address);
  wait_until([&] {
    if (barrier.phase % 2 == parity) {
      for (const Load& load : std::exchange(barrier.loads, {})) {
        load.land();
        barrier.awaited_bytes -= load.bytes;
        barrier.end_phase_if_complete();
      }
    }
    return barrier.phase % 2 != parity;
  });
}

void start_load(void* to, void* barrier, Load load) {
  std::memset(to, 0xff, load.bytes);
  barrier_at(barrier).loads.push_back(std::move(load));
}

void load_bytes(void* to, const void* from, int bytes, void* barrier) {
  shared_address_of(to, bytes, 16);
  if ((reinterpret_cast<std::uintptr_t>(from) | static_cast<unsigned>(bytes)) % 16 != 0) {
    stop_kernel("loads bytes that are not aligned");
  }
  start_load(to, barrier, {bytes, [=] { std::memcpy(to, from, bytes); }});
}

/// Models a box whose rows are 64 elements of 16 bits, which fill the 128-byte swizzle.
class MappedBox {
 public:
  MappedBox(const void* shared, const void* encoded, const int* coordinates)
      : first_{coordinates[0], coordinates[1], coordinates[2], coordinates[3]} {
    std::memcpy(static_cast<void*>(&map_), encoded, sizeof map_);
    if (map_.swizzle != CU_TENSOR_MAP_SWIZZLE_128B || map_.box[0] != 64) {
      stop_kernel("moves a box that the harness does not model");
    }
    start_ = shared_address_of(shared, bytes(), 128);
  }

  [[nodiscard]] int bytes() const { return 2 * extent(0) * extent(1) * extent(2) * extent(3); }

  /// Calls `visit(shared, global)` for each element. `global` is null outside the tensor.
  template <class Visit>
  void for_each(Visit visit) const {
    for (int element = 0; element < bytes() / 2; ++element) {
      bool exists = true;
      auto global = reinterpret_cast<std::uintptr_t>(map_.address);
      int rest = element;
      for (std::size_t axis = 0; axis < first_.size(); rest /= extent(axis++)) {
        const std::int64_t at = first_[axis] + std::int64_t{rest % extent(axis)} * map_.steps[axis];
        exists = exists && at >= 0 && std::cmp_less(at, map_.sizes[axis]);
        global += static_cast<std::uint64_t>(at) * (axis == 0 ? 2 : map_.stride_bytes[axis - 1]);
      }

      const unsigned address = start_ + 2 * element;
      visit(&dynamic_shared()[(address ^ (address >> 3U & 0x70U)) - first_shared_address],
            // NOLINTNEXTLINE(performance-no-int-to-ptr): the sum may wrap around, as a pointer's may not
            exists ? reinterpret_cast<char*>(global) : nullptr);
    }
  }

 private:
  [[nodiscard]] int extent(std::size_t axis) const {
    return (map_.box[axis] + map_.steps[axis] - 1) / map_.steps[axis];
  }

  stand_in::TensorMap map_{};
  std::array<std::int64_t, 4> first_;
  unsigned start_;
};

Load load_of(const MappedBox& box) {
  return {box.bytes(), [box] {
            box.for_each([](char* shared, const char* global) {
              std::memcpy(shared, global != nullptr ? global : "\0", 2);
            });
          }};
}

void load_box(void* to, const void* encoded, const int* coordinates, void* barrier) {
  start_load(to, barrier, load_of({to, encoded, coordinates}));
}

void load_box_to_pair(void* to, const void* encoded, const int* coordinates, void* barrier) {
  load_box(to, encoded, coordinates, barrier);
  barrier_at(barrier, 1 - block_rank()).loads.push_back(load_of({to, encoded, coordinates}));
}

void store_box(const void* from, const void* encoded, const int* coordinates) {
  own_barriers().stores[thread_rank()].emplace_back([box = MappedBox(from, encoded, coordinates)] {
    box.for_each([](const char* shared, char* global) {
      if (global != nullptr) {
        std::memcpy(global, shared, 2);
      }
    });
  });
}

/// A store reads its shared memory as late as it may.
void await_stores_read() {
  for (const auto& store : std::exchange(own_barriers().stores[thread_rank()], {})) {
    store();
  }
}

void meet_threads(int id, int threads, bool waits) {
  NamedBarrier& barrier = own_barriers().named.at(id);
  const int openings = barrier.openings;
  if (++barrier.arrived == threads) {
    barrier = {0, openings + 1};
  }
  if (waits) {
    wait_until([&] { return barrier.openings > openings; });
  }
}

void await_value(const int* counter, int value) {
  wait_until([&] { return *counter == value; });
}

}  // namespace

const Barriers barriers = {initialise, arrive,           arrive_in_block, await_phase,
                           load_box,   load_box_to_pair, store_box,       await_stores_read,
                           load_bytes, meet_threads,     await_value};

void forget_barriers() {
  all_barriers().erase(block_rank());
}

}  // namespace harness

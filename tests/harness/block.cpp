#include "harness/block.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>

namespace harness {
namespace {

using boost::context::fiber;

constexpr std::size_t warp_size = 32;

enum class State : std::uint8_t { ready, at_barrier, at_shuffle, finished };

struct Copy {
  void* to;
  const void* from;
  unsigned bytes;
  int group;
};

struct Thread {
  Index index{};
  State state = State::ready;
  fiber own;
  fiber scheduler;
  std::vector<Copy> copies;
  int closed_groups = 0;

  // Of the shuffle that it waits at.
  unsigned mask = 0;
  unsigned offered = 0;
  unsigned source_lane = 0;
  unsigned received = 0;
};

/// The stand-in driver runs one launch at a time.
Thread* running = nullptr;

void wait_at(State state) {
  Thread& self = *running;
  self.state = state;
  self.scheduler = std::move(self.scheduler).resume();
}

void barrier() {
  wait_at(State::at_barrier);
}

unsigned shuffle(unsigned mask, unsigned value, unsigned source_lane) {
  Thread& self = *running;
  self.mask = mask;
  self.offered = value;
  self.source_lane = source_lane;
  wait_at(State::at_shuffle);
  return self.received;
}

void start_copy(void* to, const void* from, unsigned bytes) {
  std::memset(to, 0xff, bytes);
  running->copies.push_back({to, from, bytes, running->closed_groups});
}

void close_copy_group() {
  ++running->closed_groups;
}

void await_copies(int pending_groups) {
  std::erase_if(running->copies, [&](const Copy& copy) {
    const bool is_due = copy.group < running->closed_groups - pending_groups;
    if (is_due) {
      std::memcpy(copy.to, copy.from, copy.bytes);
    }
    return is_due;
  });
}

/// Completes the shuffle that `lane` waits at, if every lane of its mask waits there too. On a GPU, reading a
/// lane outside the mask is undefined; here it gives NaN.
void complete_shuffle(std::span<Thread> warp, std::size_t lane) {
  const unsigned mask = warp[lane].mask;
  const auto is_member = [&](std::size_t other) { return other < warp.size() && (mask >> other & 1U) != 0; };
  for (std::size_t other = 0; other < warp.size(); ++other) {
    if (is_member(other) && (warp[other].state != State::at_shuffle || warp[other].mask != mask)) {
      return;
    }
  }

  for (std::size_t other = 0; other < warp.size(); ++other) {
    if (Thread& thread = warp[other]; is_member(other)) {
      thread.received = is_member(thread.source_lane) ? warp[thread.source_lane].offered : ~0U;
      thread.state = State::ready;
    }
  }
}

/// Until each of its threads has finished, or waits for something outside the warp.
void run_warp(std::span<Thread> warp, Services& services) {
  while (std::ranges::count(warp, State::ready, &Thread::state) > 0) {
    for (Thread& thread : warp) {
      if (thread.state == State::ready) {
        running = &thread;
        services.thread = thread.index;
        thread.own = std::move(thread.own).resume();
      }
    }
    for (std::size_t lane = 0; lane < warp.size(); ++lane) {
      if (warp[lane].state == State::at_shuffle) {
        complete_shuffle(warp, lane);
      }
    }
  }
}

}  // namespace

bool run_block(const Entry& kernel, void** arguments, Index block, Index block_size, Index grid_size,
               std::span<char> dynamic_shared) {
  constexpr std::size_t stack_bytes = 64 * std::size_t{1024};
  static boost::context::pooled_fixedsize_stack stacks(stack_bytes);

  Services services{{},      block,      block_size,       grid_size,    barrier,
                    shuffle, start_copy, close_copy_group, await_copies, dynamic_shared.data()};
  std::ranges::fill(dynamic_shared, '\xff');
  std::fill(kernel.shared_begin, kernel.shared_end, '\xff');

  std::vector<Thread> threads(std::size_t{block_size.x} * block_size.y * block_size.z);
  for (unsigned rank = 0; rank < threads.size(); ++rank) {
    Thread& thread = threads[rank];
    thread.index = {rank % block_size.x, rank / block_size.x % block_size.y,
                    rank / block_size.x / block_size.y};
    thread.own = fiber(std::allocator_arg, stacks, [&](fiber&& scheduler) {
      thread.scheduler = std::move(scheduler);
      kernel.run(&services, arguments);
      thread.state = State::finished;
      return std::move(thread.scheduler);
    });
  }

  const std::size_t warps = (threads.size() + warp_size - 1) / warp_size;
  const auto count = [&](State state) { return std::ranges::count(threads, state, &Thread::state); };
  while (count(State::finished) < std::ssize(threads)) {
    for (std::size_t turn = 0; turn < warps; ++turn) {
      const std::size_t first = (block.x % 2 == 0 ? turn : warps - 1 - turn) * warp_size;
      run_warp(std::span(threads).subspan(first, std::min(warp_size, threads.size() - first)), services);
    }
    if (count(State::at_shuffle) > 0) {
      return false;
    }

    // As on a GPU, a barrier does not wait for threads that have finished.
    for (Thread& thread : threads) {
      thread.state = thread.state == State::at_barrier ? State::ready : thread.state;
    }
  }
  return true;
}

}  // namespace harness

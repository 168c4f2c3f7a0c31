#include "harness/block.hpp"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>

#include "harness/barriers.hpp"
#include "harness/running.hpp"
#include "harness/tensor_cores.hpp"

namespace harness {

using boost::context::fiber;

struct Thread {
  enum class State : std::uint8_t {
    ready,
    at_barrier,
    at_shuffle,
    at_meeting,
    at_condition,
    at_cluster_barrier,
    finished
  };

  struct Copy {
    void* to;
    const void* from;
    unsigned bytes;
    int group;
  };

  Index index{};
  unsigned rank = 0;
  State state = State::ready;
  fiber own;
  fiber scheduler;
  std::vector<Copy> copies;
  int closed_groups = 0;
  int cluster_arrivals = 0;

  // Of the shuffle that it waits at.
  unsigned mask = 0;
  unsigned offered = 0;
  unsigned source_lane = 0;
  unsigned received = 0;

  // Of the meeting or condition that it waits at.
  void* meeting_offer = nullptr;
  void (*complete_meeting)(const Offers&) = nullptr;
  const std::function<bool()>* condition = nullptr;
};

namespace {

using Copy = Thread::Copy;
using State = Thread::State;

/// The stand-in driver runs one launch at a time.
Thread* running = nullptr;
unsigned running_block_rank = 0;
std::span<char> running_shared;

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

unsigned long long clock_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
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

void arrive_in_cluster() {
  ++running->cluster_arrivals;
}

void await_cluster() {
  wait_at(State::at_cluster_barrier);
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

/// Completes the meeting that the warp waits at, if all its lanes wait for the same instruction.
void complete_meeting(std::span<Thread> warp) {
  const auto has_come = [&](const Thread& it) {
    return it.state == State::at_meeting && it.complete_meeting == warp.front().complete_meeting;
  };
  if (warp.size() == warp_lanes && std::ranges::all_of(warp, has_come)) {
    Offers offers{};
    std::ranges::transform(warp, offers.begin(), &Thread::meeting_offer);
    warp.front().complete_meeting(offers);
    for (Thread& thread : warp) {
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
    complete_meeting(warp);
  }
}

}  // namespace

unsigned thread_rank() {
  return running->rank;
}

unsigned block_rank() {
  return running_block_rank;
}

std::span<char> dynamic_shared() {
  return running_shared;
}

void wait_until(const std::function<bool()>& is_met) {
  running->condition = &is_met;
  wait_at(State::at_condition);
}

void meet_warp(void* offered, void (*complete)(const Offers& offers)) {
  running->meeting_offer = offered;
  running->complete_meeting = complete;
  wait_at(State::at_meeting);
}

void stop_kernel(const char* fault) {
  std::fprintf(stderr, "thread %u %s\n", running->rank, fault);
  std::abort();
}

Block::Block(const Grid& grid, Index index, void (*store_in_block)(const float*, unsigned, float))
    : kernels_services_(grid.kernel.services),
      services_{{},
                index,
                grid.block_size,
                grid.size,
                barrier,
                shuffle,
                start_copy,
                close_copy_group,
                await_copies,
                grid.dynamic_shared.data(),
                grid.cluster_blocks,
                arrive_in_cluster,
                await_cluster,
                store_in_block,
                &tensor_cores,
                &barriers,
                clock_ns},
      threads_(std::size_t{grid.block_size.x} * grid.block_size.y * grid.block_size.z) {
  constexpr std::size_t stack_bytes = 64 * std::size_t{1024};
  static boost::context::pooled_fixedsize_stack stacks(stack_bytes);

  running_shared = grid.dynamic_shared;

  const Index size = grid.block_size;
  for (unsigned rank = 0; rank < threads_.size(); ++rank) {
    Thread& thread = threads_[rank];
    thread.rank = rank;
    thread.index = {rank % size.x, rank / size.x % size.y, rank / size.x / size.y};
    thread.own = fiber(std::allocator_arg, stacks, [&](fiber&& scheduler) {
      thread.scheduler = std::move(scheduler);
      grid.kernel.run(grid.arguments);
      thread.state = State::finished;
      return std::move(thread.scheduler);
    });
  }
}

Block::~Block() = default;

bool Block::run(int openings) {
  running_block_rank = services_.block.x % services_.cluster_blocks;
  const auto count = [&](State state) { return std::ranges::count(threads_, state, &Thread::state); };
  const std::size_t warps = (threads_.size() + warp_lanes - 1) / warp_lanes;
  for (bool has_moved = false;; has_moved = true) {
    // As on a GPU, a barrier does not wait for threads that have finished.
    const bool opens = count(State::at_barrier) + count(State::finished) == std::ssize(threads_);
    for (Thread& thread : threads_) {
      if ((thread.state == State::at_barrier && opens) ||
          (thread.state == State::at_condition && (*thread.condition)()) ||
          (thread.state == State::at_cluster_barrier && thread.cluster_arrivals <= openings)) {
        thread.state = State::ready;
      }
    }
    if (count(State::ready) == 0) {
      if (is_finished()) {
        forget_barriers();
      }
      return has_moved;
    }

    *kernels_services_ = &services_;
    for (std::size_t turn = 0; turn < warps; ++turn) {
      const std::size_t first = (services_.block.x % 2 == 0 ? turn : warps - 1 - turn) * warp_lanes;
      run_warp(std::span(threads_).subspan(first, std::min<std::size_t>(warp_lanes, threads_.size() - first)),
               services_);
    }
  }
}

bool Block::is_finished() const {
  return std::ranges::all_of(threads_, [](const Thread& it) { return it.state == State::finished; });
}

int Block::arrivals() const {
  int fewest = std::numeric_limits<int>::max();
  for (const Thread& thread : threads_) {
    fewest = thread.state == State::finished ? fewest : std::min(fewest, thread.cluster_arrivals);
  }
  return fewest;
}

}  // namespace harness

// A pipeline passes items through a ring of stages in shared memory, from the warps that produce them to
// those that consume them. Each side counts the items that it has handled, and names an item by that count.
#pragma once

#include "common/fragments.cuh"
#include "common/ptx_pipeline.cuh"

namespace kiln {

template <int Stages>
class Pipeline {
 public:
  /// One thread calls this, before the block synchronises. An item takes so many arrivals to be filled, and
  /// so many to be released.
  __device__ void initialise(int producers, int consumers) {
    for (int stage = 0; stage < Stages; ++stage) {
      ptx::initialise(full_[stage], producers);
      ptx::initialise(empty_[stage], consumers);
    }
  }

  static __device__ unsigned stage_of(unsigned item) { return item % Stages; }

  /// Waits until the item's stage is free, and returns the barrier that its producers and copies arrive at.
  __device__ ptx::Barrier& acquire(unsigned item) {
    ptx::await_phase(empty_[stage_of(item)], (item / Stages + 1) % 2);
    return full_[stage_of(item)];
  }

  /// Waits until the item is there.
  __device__ void await(unsigned item) { ptx::await_phase(full_[stage_of(item)], item / Stages % 2); }

  /// Says that this thread is done with the item. Use it for a stage that threads read themselves.
  __device__ void release_by_thread(unsigned item) { ptx::arrive(empty_[stage_of(item)]); }

  /// Says that this warp is done with the item, which counts as one arrival. Use it for a stage that only
  /// `wgmma` reads.
  __device__ void release(unsigned item) {
    if (lane_index() == 0) {
      release_by_thread(item);
    }
  }

  /// Does the same in both blocks of a cluster of two, whose producers fill each other's stages.
  __device__ void release_in_pair(unsigned item) {
    if (lane_index() < 2) {
      ptx::arrive_in_block(empty_[stage_of(item)], lane_index());
    }
  }

 private:
  ptx::Barrier full_[Stages];
  ptx::Barrier empty_[Stages];
};

/// Counts the items of a pipeline that uses only the first few of its `Stages`, as the host chooses. It
/// leaves out the numbers of the items that would go to the others.
template <int Stages>
class Cursor {
 public:
  __device__ explicit Cursor(int used_stages) : used_(used_stages) {}

  [[nodiscard]] __device__ unsigned item() const { return item_; }
  [[nodiscard]] __device__ unsigned stage() const { return item_ % Stages; }
  [[nodiscard]] __device__ bool has_wrapped() const { return item_ >= Stages; }

  __device__ void advance() { item_ += stage() + 1 == used_ ? Stages + 1 - used_ : 1; }
  __device__ void skip(unsigned items) { item_ += items + (stage() + items) / used_ * (Stages - used_); }

 private:
  unsigned item_ = 0;
  unsigned used_;
};

/// Makes `Count` warpgroups take turns, so that one feeds the tensor cores while the others do arithmetic.
/// It uses the named barriers from 1 to `Count`. None may leave out a turn but at the end.
template <int Count>
class Turns {
 public:
  __device__ explicit Turns(int warpgroup) : own_(warpgroup) {
    if (own_ == Count - 1) {
      pass();
    }
  }

  __device__ void await() const { ptx::sync_threads(1 + own_, meeting_threads); }
  __device__ void pass() const { ptx::signal_threads(own_ == Count - 1 ? 1 : 2 + own_, meeting_threads); }

 private:
  enum : int { meeting_threads = 2 * 128 };

  int own_;
};

/// Stands in for `Turns`, and lets the warpgroups run freely.
struct NoTurns {
  __device__ explicit NoTurns(int /*warpgroup*/) {}
  __device__ void await() const {}
  __device__ void pass() const {}
};

}  // namespace kiln

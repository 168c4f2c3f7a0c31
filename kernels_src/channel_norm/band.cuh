// These classes stage a thread's packs of a slice in shared memory. A block takes one band of the slice's
// pixels, and each pack has a slot that no other thread uses. The second step refills a slot from the next
// slice as soon as it has read it, so that loads and stores overlap.
#pragma once

#include "channel_norm/params.hpp"
#include "common/pack.cuh"
#include "common/shared_memory.cuh"

namespace kiln {

/// Says which sample and channels a slice covers.
struct Slice {
  __device__ Slice(const SliceParams& params, unsigned number)
      : index(number),
        exists(number < params.slices),
        sample(number / params.slices_per_sample),
        first_channel(number % params.slices_per_sample * params.channels) {}

  unsigned index;
  bool exists;
  unsigned sample;
  unsigned first_channel;
};

/// Returns how many pixels this block has of each slice.
__device__ inline unsigned band_pixels_of(const SliceParams& params) {
  return min(params.band_pixels, params.pixels - blockIdx.x * params.band_pixels);
}

/// Locates a thread's packs. The thread keeps to the same channels of each slice, which it shares with
/// `depth` threads.
template <class T, int N, bool ChannelsLast>
class ThreadPacks {
 public:
  using Element = T;
  enum : int { pack_size = N, channels = ChannelsLast ? N : 1 };

  __device__ explicit ThreadPacks(const SliceParams& params) : pixels_(params.pixels) {
    const unsigned width = params.channels / channels;
    depth_ = slice_threads / width;
    const unsigned level = ChannelsLast ? threadIdx.x / width : threadIdx.x % depth_;
    const unsigned band_packs = band_pixels_of(params) / pack_pixels;
    const bool is_spare = threadIdx.x >= width * depth_;
    channel_ = is_spare ? 0 : channels * (ChannelsLast ? threadIdx.x % width : threadIdx.x / depth_);
    position_ = ChannelsLast || is_spare ? threadIdx.x : level * width + channel_;
    pixel_ = blockIdx.x * params.band_pixels + level * pack_pixels;
    packs_ = is_spare ? 0 : (band_packs + depth_ - 1 - level) / depth_;
  }

  /// Returns this thread's first channel, counted from the slice's first.
  __device__ unsigned channel() const { return channel_; }
  __device__ unsigned depth() const { return depth_; }
  __device__ unsigned packs() const { return packs_; }

  /// Returns this thread's number in an order that runs across the channels first.
  __device__ unsigned position() const { return position_; }

  /// Returns the offset of this thread's first pack in a tensor.
  template <class Void>
  __device__ i64 start_in(const Strided<Void>& tensor, const Slice& slice) const {
    const i64 channel = slice.first_channel + channel_;
    return ChannelsLast ? tensor.at(slice.sample, pixel_, channel)
                        : tensor.at(slice.sample, 0, channel * pixels_ + pixel_);
  }

  /// Returns the distance in a tensor from one of this thread's packs to the next.
  template <class Void>
  __device__ unsigned step_in(const Strided<Void>& tensor) const {
    return depth_ * (ChannelsLast ? static_cast<unsigned>(tensor.stride) : N);
  }

 private:
  enum : int { pack_pixels = ChannelsLast ? 1 : N };

  unsigned pixels_;
  unsigned depth_;
  unsigned channel_;
  unsigned position_;
  unsigned pixel_;
  unsigned packs_;
};

/// Holds a thread's slots in shared memory for one tensor, and the address that will refill them.
template <class T, int N>
struct StagedPacks {
  T* slots;
  const T* next;
  unsigned step;

  __device__ T* slot(unsigned pack) const { return slots + pack * slice_threads * N; }
  __device__ Pack<T, N> operator()(unsigned pack) const { return Pack<T, N>::load(slot(pack)); }
  __device__ void refill(unsigned pack) const { Pack<T, N>::copy_to_shared(slot(pack), next + pack * step); }
};

/// Calls `visit(pack)` for each pack, and `finish()` after each half of them. The asynchronous copies come in
/// these two groups.
template <class Visit, class Finish>
__device__ inline void in_halves(unsigned packs, Visit visit, Finish finish) {
  unsigned pack = 0;
#pragma unroll 1
  for (int half = 0; half < 2; ++half) {
    const unsigned end = half == 0 ? (packs + 1) / 2 : packs;
#pragma unroll 2
    for (; pack < end; ++pack) {
      visit(pack);
    }
    finish();
  }
}

/// Walks a thread's packs for the first step, which starts once half of them have arrived. Its sources are
/// `StagedPacks`.
template <class Packs>
class FirstStepElements : public Packs {
 public:
  __device__ explicit FirstStepElements(const Packs& thread_packs) : Packs(thread_packs) {
    ptx::await_copies<1>();
  }

  template <class Body, class... AnyStaged>
  __device__ void walk(Body body, const AnyStaged&... staged) const {
    in_halves(
        this->packs(), [&](unsigned pack) { body(pack, staged(pack).to_floats()...); },
        [] { ptx::await_copies<0>(); });
  }
};

/// Walks a thread's packs for the second step, and refills each slot from the next slice.
template <class Packs>
class SecondStepElements : public Packs {
 public:
  __device__ SecondStepElements(const Packs& thread_packs, const Slice& slice, bool refills)
      : Packs(thread_packs), slice_(slice), refills_(refills) {}

  __device__ void store(const Strided<void>& tensor, i64 pack, const Floats<Packs::pack_size>& values) const {
    auto* const first = static_cast<typename Packs::Element*>(tensor.data) + this->start_in(tensor, slice_);
    store_rounded<typename Packs::Element>(first, static_cast<unsigned>(pack) * this->step_in(tensor),
                                           values);
  }

  template <class Body, class... AnyStaged>
  __device__ void walk(Body body, const AnyStaged&... staged) const {
    in_halves(
        this->packs(), [&](unsigned pack) { body(pack, take(staged, pack).to_floats()...); },
        [] { ptx::close_copy_group(); });
  }

 private:
  template <class AnyStaged>
  __device__ auto take(const AnyStaged& staged, unsigned pack) const {
    const auto taken = staged(pack);
    if (refills_) {
      staged.refill(pack);
    }
    return taken;
  }

  Slice slice_;
  bool refills_;
};

/// Steps a block through its slices.
template <class T, int N, bool ChannelsLast>
class Band {
 public:
  using Packs = ThreadPacks<T, N, ChannelsLast>;

  __device__ explicit Band(const SliceParams& params)
      : thread_packs(params), slice(params, blockIdx.y), next(slice), params_(params) {}

  /// Allocates the block's slots for one tensor, and returns this thread's first.
  __device__ T* take_slots(SharedMemory& shared) const {
    return shared.take<T>(params_.slots * slice_threads * N) + threadIdx.x * N;
  }

  __device__ StagedPacks<T, N> staged(T* slots, const Strided<const void>& tensor) const {
    return {slots, static_cast<const T*>(tensor.data) + thread_packs.start_in(tensor, next),
            thread_packs.step_in(tensor)};
  }

  /// Reads the first pixel of one of the slice's channels from global memory.
  __device__ float first_element(const Strided<const void>& tensor, unsigned channel) const {
    const i64 column = i64{slice.first_channel + channel} * (ChannelsLast ? 1 : params_.pixels);
    return to_float(static_cast<const T*>(tensor.data)[tensor.at(slice.sample, 0, column)]);
  }

  /// Starts to load the first slice.
  template <class... AnyStaged>
  __device__ void fill(const AnyStaged&... staged) const {
    in_halves(
        thread_packs.packs(), [&](unsigned pack) { (staged.refill(pack), ...); },
        [] { ptx::close_copy_group(); });
  }

  /// Moves to the first slice, or to the next. It returns whether there is one.
  __device__ bool advance() {
    slice = next;
    next = Slice(params_, slice.index + gridDim.y);
    return slice.exists;
  }

  __device__ FirstStepElements<Packs> first_step() const { return FirstStepElements<Packs>(thread_packs); }
  __device__ SecondStepElements<Packs> second_step() const { return {thread_packs, slice, next.exists}; }

  Packs thread_packs;
  Slice slice;
  Slice next;

 private:
  const SliceParams& params_;
};

}  // namespace kiln

// A thread's packs of its block's band of a slice, and their way through shared memory. Each has a slot there
// that no other thread uses. The second step refills it from the next slice as it goes, so that the memory is
// kept busy with both directions.
#pragma once

#include "channel_norm/params.hpp"
#include "common/pack.cuh"
#include "common/shared_memory.cuh"

namespace kiln {

/// Where a slice is.
struct SlicePlace {
  __device__ SlicePlace(const SliceParams& params, unsigned number)
      : index(number),
        exists(number < params.slices),
        sample(number / params.slices_per_sample),
        first_channel(number % params.slices_per_sample * params.channels) {}

  unsigned index;
  bool exists;
  unsigned sample;
  unsigned first_channel;
};

/// The thread keeps to the same channels of each slice, which it shares with `depth` threads.
template <class T, int N, bool ChannelsLast>
class BandShare {
 public:
  using Element = T;
  enum : int { pack_size = N, channels = ChannelsLast ? N : 1 };

  __device__ explicit BandShare(const SliceParams& params) : pixels_(params.pixels) {
    const unsigned width = params.channels / channels;
    depth_ = slice_threads / width;
    const unsigned level = ChannelsLast ? threadIdx.x / width : threadIdx.x % depth_;
    const unsigned first_pixel = blockIdx.x * params.band_pixels;
    const unsigned band_packs = min(params.band_pixels, params.pixels - first_pixel) / pack_pixels;
    const bool is_spare = threadIdx.x >= width * depth_;
    channel_ = is_spare ? 0 : channels * (ChannelsLast ? threadIdx.x % width : threadIdx.x / depth_);
    pixel_ = first_pixel + level * pack_pixels;
    packs_ = is_spare ? 0 : (band_packs + depth_ - 1 - level) / depth_;
  }

  /// Its first, counted from the slice's.
  __device__ unsigned channel() const { return channel_; }
  __device__ unsigned depth() const { return depth_; }
  __device__ unsigned packs() const { return packs_; }

  /// Where its first pack is in a tensor.
  template <class Void>
  __device__ i64 start_in(const Strided<Void>& tensor, const SlicePlace& place) const {
    const i64 channel = place.first_channel + channel_;
    return ChannelsLast ? tensor.at(place.sample, pixel_, channel)
                        : tensor.at(place.sample, 0, channel * pixels_ + pixel_);
  }

  /// From each to the next.
  template <class Void>
  __device__ unsigned step_in(const Strided<Void>& tensor) const {
    return depth_ * (ChannelsLast ? static_cast<unsigned>(tensor.stride) : N);
  }

 private:
  enum : int { pack_pixels = ChannelsLast ? 1 : N };

  unsigned pixels_;
  unsigned depth_;
  unsigned channel_;
  unsigned pixel_;
  unsigned packs_;
};

/// A thread's slots for one tensor, and what is to fill them next.
template <class T, int N>
struct Held {
  T* slots;
  const T* next;
  unsigned step;

  __device__ T* slot(unsigned pack) const { return slots + pack * slice_threads * N; }
  __device__ Pack<T, N> operator()(unsigned pack) const { return Pack<T, N>::load(slot(pack)); }
  __device__ void refill(unsigned pack) const { Pack<T, N>::copy_to_shared(slot(pack), next + pack * step); }
};

/// Calls `visit(pack)` for each, and `finish()` after each half of them. The copies come in these two groups.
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

/// The elements of a first step, which starts once half of them are there. Its sources are `Held`.
template <class Share>
class Arriving : public Share {
 public:
  __device__ explicit Arriving(const Share& share) : Share(share) { ptx::await_copies<1>(); }

  template <class AnyHeld>
  __device__ auto peek(const AnyHeld& held) const {
    return (this->packs() > 0 ? held(0) : decltype(held(0))()).to_floats();
  }

  template <class Body, class... AnyHeld>
  __device__ void walk(Body body, const AnyHeld&... held) const {
    in_halves(
        this->packs(), [&](unsigned pack) { body(pack, held(pack).to_floats()...); },
        [] { ptx::await_copies<0>(); });
  }
};

/// Those of a second step.
template <class Share>
class Leaving : public Share {
 public:
  __device__ Leaving(const Share& share, const SlicePlace& place, bool refills)
      : Share(share), place_(place), refills_(refills) {}

  __device__ void store(const Strided<void>& tensor, i64 pack, const Floats<Share::pack_size>& values) const {
    auto* const first = static_cast<typename Share::Element*>(tensor.data) + this->start_in(tensor, place_);
    store_rounded<typename Share::Element>(first, static_cast<unsigned>(pack) * this->step_in(tensor),
                                           values);
  }

  template <class Body, class... AnyHeld>
  __device__ void walk(Body body, const AnyHeld&... held) const {
    in_halves(
        this->packs(), [&](unsigned pack) { body(pack, take(held, pack).to_floats()...); },
        [] { ptx::close_copy_group(); });
  }

 private:
  template <class AnyHeld>
  __device__ auto take(const AnyHeld& held, unsigned pack) const {
    const auto taken = held(pack);
    if (refills_) {
      held.refill(pack);
    }
    return taken;
  }

  SlicePlace place_;
  bool refills_;
};

/// A block's way through its slices.
template <class T, int N, bool ChannelsLast>
class Band {
 public:
  using Share = BandShare<T, N, ChannelsLast>;

  __device__ explicit Band(const SliceParams& params)
      : share(params), place(params, blockIdx.y), next(place), params_(params) {}

  /// This thread's first, for one tensor.
  __device__ T* take_slots(SharedMemory& shared) const {
    return shared.take<T>(params_.slots * slice_threads * N) + threadIdx.x * N;
  }

  __device__ Held<T, N> held(T* slots, const Strided<const void>& tensor) const {
    return {slots, static_cast<const T*>(tensor.data) + share.start_in(tensor, next), share.step_in(tensor)};
  }

  /// Starts to load the first slice.
  template <class... AnyHeld>
  __device__ void fill(const AnyHeld&... held) const {
    in_halves(
        share.packs(), [&](unsigned pack) { (held.refill(pack), ...); }, [] { ptx::close_copy_group(); });
  }

  /// To the first slice, or the next. Returns whether there is one.
  __device__ bool advance() {
    place = next;
    next = SlicePlace(params_, place.index + gridDim.y);
    return place.exists;
  }

  __device__ Arriving<Share> arriving() const { return Arriving<Share>(share); }
  __device__ Leaving<Share> leaving() const { return {share, place, next.exists}; }

  Share share;
  SlicePlace place;
  SlicePlace next;

 private:
  const SliceParams& params_;
};

}  // namespace kiln

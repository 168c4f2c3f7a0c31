#pragma once

#include "channel_norm/band.cuh"
#include "channel_norm/steps.cuh"
#include "common/mailbox.cuh"
#include "common/shared_memory.cuh"

namespace kiln {

/// Reduces over each group of a slice, in a fixed order: from the threads' packs to a few parts for each
/// channel, from those to the band's total, and from the bands' totals to the slice's.
template <int N, bool ChannelsLast, bool InCluster>
class GroupReducer {
 public:
  __device__ GroupReducer(const SliceParams& params, SharedMemory& shared)
      : channels_(params.channels),
        group_size_(static_cast<unsigned>(params.layer.group_size)),
        groups_(channels_ / group_size_),
        group_(threadIdx.x / group_size_),
        parts_(slice_threads / channels_),
        channel_of_part_(min(threadIdx.x / parts_, channels_ - 1)),
        first_of_part_(threadIdx.x % parts_ * channels_ + channel_of_part_),
        band_totals_(shared.take<Floats<3>>(2 * gridDim.x * groups_)) {
    if constexpr (InCluster) {
      mailbox().open();
    }
  }

  /// Returns the group of the slice's channel number `threadIdx.x`, counted through all samples.
  __device__ i64 group_in(const Slice& slice) const { return i64{slice.index} * groups_ + group_; }
  __device__ bool starts_group() const { return threadIdx.x == group_ * group_size_; }

  /// Returns how many parts each channel has. Adjacent threads hold them.
  __device__ unsigned parts() const { return parts_; }
  __device__ unsigned channel_of_part() const { return channel_of_part_; }

  /// Returns this thread's part of a channel's total. `depth` threads have packs of the same channels.
  template <class Reduction>
  __device__ Floats<3> part_of(const Partials<N>& own, unsigned depth) const {
    if constexpr (ChannelsLast) {
      __shared__ __align__(16) float first[slice_threads * N];
      __shared__ __align__(16) float second[slice_threads * N];
      __shared__ float counts[slice_threads];
      store_rounded<f32>(first, threadIdx.x * N, own.first);
      store_rounded<f32>(second, threadIdx.x * N, own.second);
      counts[threadIdx.x] = own.count;
      __syncthreads();

      Floats<3> part = Reduction::identity();
#pragma unroll 4
      for (unsigned i = first_of_part_; i < depth * channels_; i += parts_ * channels_) {
        part = Reduction::combine(part, {first[i], second[i], counts[i / N]});
      }
      return part;
    } else {
      return own.template merged<Reduction>();
    }
  }

  /// Returns the total of the group that has the slice's channel number `threadIdx.x`.
  template <class Reduction>
  __device__ Floats<3> total_of(const Floats<3>& part) {
    __shared__ Floats<3> exchanged[slice_threads];
    exchanged[threadIdx.x] = part;
    if constexpr (InCluster) {
      if (round_ == 0) {
        ptx::await_cluster_start();
      }
    }
    __syncthreads();

    // A block may be a round ahead of another, so they take two buffers in turn.
    const unsigned buffer = round_ % 2 * gridDim.x * groups_;
    Floats<3>* const totals = band_totals_ + buffer;
    for (unsigned group = threadIdx.x / warp_size; group < groups_; group += slice_threads / warp_size) {
      Floats<3> total = Reduction::identity();
      for (unsigned i = threadIdx.x % warp_size; i < group_size_ * parts_; i += warp_size) {
        total = Reduction::combine(total, exchanged[group * group_size_ * parts_ + i]);
      }
      publish(totals[blockIdx.x * groups_ + group], lane_reduce<warp_size, Reduction>(total));
    }
    if constexpr (InCluster) {
      mailbox().receive(round_, 3 * gridDim.x * groups_);
    } else {
      __syncthreads();
    }
    ++round_;

    Floats<3> total = Reduction::identity();
#pragma unroll 4
    for (unsigned band = 0; group_ < groups_ && band < gridDim.x; ++band) {
      total = Reduction::combine(total, totals[band * groups_ + group_]);
    }
    return total;
  }

 private:
  static __device__ Mailbox& mailbox() {
    __shared__ Mailbox own;
    return own;
  }

  /// Gives the first lane's `value` to each block. The other lanes may have rounded it differently.
  __device__ void publish(Floats<3>& destination, const Floats<3>& value) const {
    const unsigned lane = threadIdx.x % warp_size;
    if constexpr (InCluster) {
#pragma unroll
      for (int i = 0; i < 3; ++i) {
        const float number = __shfl_sync(~0U, value.values[i], 0);
        if (lane < gridDim.x) {
          mailbox().send(round_, &destination.values[i], lane, number);
        }
      }
    } else if (lane == 0) {
      destination = value;
    }
  }

  unsigned channels_;
  unsigned group_size_;
  unsigned groups_;
  unsigned group_;
  unsigned parts_;
  unsigned channel_of_part_;
  unsigned first_of_part_;
  Floats<3>* band_totals_;
  unsigned round_ = 0;
};

}  // namespace kiln

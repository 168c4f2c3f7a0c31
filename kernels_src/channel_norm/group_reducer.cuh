#pragma once

#include "channel_norm/band.cuh"
#include "channel_norm/steps.cuh"
#include "common/mailbox.cuh"
#include "common/shared_memory.cuh"

namespace kiln {

/// Adds up two numbers over a slice, in a fixed order: from the threads' packs to the band's channels, from
/// those to its groups, and from the bands to the slice. Thread i has the results for the slice's channel i.
///
/// The whole block waits for this between its two steps. A few threads with plain loops finish sooner than
/// all of them would with a tree.
template <class Packs, bool InCluster>
class GroupReducer {
 public:
  __device__ GroupReducer(const SliceParams& params, SharedMemory& shared)
      : channels_(params.channels),
        group_size_(static_cast<unsigned>(params.layer.group_size)),
        groups_(channels_ / group_size_),
        group_(threadIdx.x / group_size_),
        band_totals_(shared.take<Pair>(2 * gridDim.x * groups_)) {
    if constexpr (InCluster) {
      mailbox().open();
    }
  }

  __device__ bool has_channel() const { return threadIdx.x < channels_; }

  /// Returns the group of this thread's channel, counted through all samples.
  __device__ i64 group_in(const Slice& slice) const { return i64{slice.index} * groups_ + group_; }

  /// Returns the first channel of that group, counted from the slice's first.
  __device__ unsigned group_start() const { return group_ * group_size_; }

  /// Returns the band's sums for this thread's channel.
  __device__ Floats<2> channel_sums(const Packs& packs, const Partials<Packs::pack_size>& own) const {
    constexpr int planes = Packs::channels;
    __shared__ Pair parts[planes][slice_threads + slice_padding_pairs / planes];
#pragma unroll
    for (int i = 0; i < planes; ++i) {
      parts[i][packs.position()] = {planes > 1 ? Floats<2>{own.first.values[i], own.second.values[i]}
                                               : Floats<2>{own.first.sum(), own.second.sum()}};
    }
    __syncthreads();
    return has_channel()
               ? sum_of(&parts[threadIdx.x % planes][threadIdx.x / planes], packs.depth(), channels_ / planes)
               : Floats<2>();
  }

  /// Returns the slice's sums for the group of this thread's channel.
  __device__ Floats<2> group_sums(const Floats<2>& of_channel) {
    __shared__ Pair of_channels[slice_threads];
    of_channels[threadIdx.x] = {of_channel};
    if constexpr (InCluster) {
      if (round_ == 0) {
        ptx::await_cluster_start();
      }
    }
    __syncthreads();

    // A block may be a round ahead of another, so they take two buffers in turn.
    const unsigned bands = InCluster ? gridDim.x : 1;
    Pair* const totals = band_totals_ + round_ % 2 * bands * groups_;
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < bands * groups_; i += slice_threads) {
      const unsigned group = i / bands;
      publish(totals[blockIdx.x * groups_ + group], i % bands,
              sum_of(of_channels + group * group_size_, group_size_, 1));
    }
    if constexpr (InCluster) {
      mailbox().receive(round_, 2 * bands * groups_);
    } else {
      __syncthreads();
    }
    ++round_;
    return has_channel() ? sum_of(totals + group_, bands, groups_) : Floats<2>();
  }

 private:
  struct __align__(8) Pair {
    Floats<2> sums;
  };

  static __device__ Mailbox& mailbox() {
    __shared__ Mailbox own;
    return own;
  }

  /// Adds a few terms at a time, which overlaps their loads and rounds less than a single chain would.
  static __device__ Floats<2> sum_of(const Pair* terms, unsigned count, unsigned step) {
    constexpr unsigned batch = 8;
    Floats<2> total{};
#pragma unroll 1
    for (unsigned first = 0; first < count; first += batch) {
      Pair loaded[batch];
#pragma unroll
      for (unsigned i = 0; i < batch; ++i) {
        const unsigned index = min(first + i, count - 1) * step;
        loaded[i] = terms[index];
      }
      Floats<2> sums{};
#pragma unroll
      for (unsigned i = 0; i < batch; ++i) {
        sums = first + i < count ? sums + loaded[i].sums : sums;
      }
      total = total + sums;
    }
    return total;
  }

  __device__ void publish(Pair& destination, unsigned block, const Floats<2>& sums) const {
    if constexpr (InCluster) {
      mailbox().send(round_, &destination.sums.values[0], block, sums.values[0]);
      mailbox().send(round_, &destination.sums.values[1], block, sums.values[1]);
    } else {
      destination = {sums};
    }
  }

  unsigned channels_;
  unsigned group_size_;
  unsigned groups_;
  unsigned group_;
  Pair* band_totals_;
  unsigned round_ = 0;
};

}  // namespace kiln

// The gradient of a weight is a product of the filters by the taps and channels, summed over all pixels.
// Blocks split that sum, and `sum_parts` adds their parts in a fixed order, so the result repeats.
#pragma once

#include "conv/images.cuh"

namespace kiln {

/// Describes a block's tile of dweight, in which a group has so many `Panels`.
template <int Panels>
class WeightTile {
 public:
  __device__ explicit WeightTile(const WeightGradientParams& params)
      : params_(params), split_(blockIdx.x / params.tiles), tile_(blockIdx.x % params.tiles) {}

  [[nodiscard]] __device__ int steps() const {
    return static_cast<int>((params_.boxes.count - split_ + params_.splits - 1) / params_.splits);
  }

  /// Returns where the box of a `step` starts in dz.
  [[nodiscard]] __device__ Place origin(int step, int filter_block) const {
    return params_.boxes.origin(split_ + step * params_.splits, first_filter(filter_block));
  }

  /// Returns the tap and channels of one of the tile's panels.
  [[nodiscard]] __device__ Place tap(int panel) const {
    return params_.window.tap_at(static_cast<int>(tile_ / params_.filter_tiles) * params_.groups * Panels +
                                 panel);
  }

  /// Stores a warp's sums, which are those of one `fragment` of a block of filters, by one `group`.
  __device__ void store(const Sums<Panels * block_channels>& sums, int filter_block, int fragment,
                        int group) const {
    const Window& window = params_.window;
    const int channels = params_.x.channels;
#pragma unroll
    for (int panel = 0; panel < Panels; ++panel) {
      const Place at = tap(group * Panels + panel);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int filter = first_filter(filter_block) + fragment * fragment_rows + fragment_row(half);
        const i64 line = (i64{split_} * params_.filters + filter) * window.down.taps + at.row;
        float* const row = params_.parts + (line * window.across.taps + at.col) * channels + at.channel;
#pragma unroll
        for (int col = 0; col < block_channels; col += 8) {
          const float* const pair = sums.values + (panel * block_channels + col) / 2 + 2 * half;
          if (filter < params_.filters && at.channel + col < channels) {
            store_rounded<float>(row, col + fragment_col(), Floats<2>{{pair[0], pair[1]}});
          }
        }
      }
    }
  }

 private:
  [[nodiscard]] __device__ int first_filter(int block) const {
    return (static_cast<int>(tile_ % params_.filter_tiles) * params_.filter_blocks + block) * block_channels;
  }

  const WeightGradientParams& params_;
  unsigned split_;
  unsigned tile_;
};

}  // namespace kiln

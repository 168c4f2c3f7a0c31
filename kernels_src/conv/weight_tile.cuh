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
  template <class T>
  __device__ void store(const Sums<Panels * block_channels>& sums, int filter_block, int fragment,
                        int group) const {
    const int filter = first_filter(filter_block) + fragment * fragment_rows;
    if (params_.sums.is_f32) {
      store_as<float>(sums, filter, group);
    } else {
      store_as<T>(sums, filter, group);
    }
  }

 private:
  template <class T>
  __device__ void store_as(const Sums<Panels * block_channels>& sums, int filter, int group) const {
    const Image& image = params_.sums.image;
#pragma unroll
    for (int row = 0; row < 2 * Panels; ++row) {
      Place at = tap(group * Panels + row / 2);
      at.sample = filter + fragment_row(row % 2);
      T* const first = pixel_at<T>(image, at) + split_ * params_.part_floats + at.channel + fragment_col();
      const int channels = at.sample < image.samples ? image.channels - at.channel : 0;
#pragma unroll
      for (int col = 0; col < block_channels; col += 8) {
        const float* const pair = sums.values + (row / 2 * block_channels + col) / 2 + row % 2 * 2;
        if (col < channels) {
          const Floats<2> before =
              load_or_zeros<2, T>(params_.sums.accumulates ? first : nullptr, col).to_floats();
          store_rounded<T>(first, col, before + Floats<2>{{pair[0], pair[1]}});
        }
      }
    }
  }

  [[nodiscard]] __device__ int first_filter(int block) const {
    return (static_cast<int>(tile_ % params_.filter_tiles) * params_.filter_blocks + block) * block_channels;
  }

  const WeightGradientParams& params_;
  unsigned split_;
  unsigned tile_;
};

}  // namespace kiln

// A convolution's sums have channels for rows and pixels for columns. The epilogue finishes them in f32,
// rounds them once, and transposes them into a tile of pixels, where their side input lay.
//
//     y = relu(sum * scale + bias + residual) * mask
#pragma once

#include "common/ptx_matrix.cuh"
#include "conv/images.cuh"

namespace kiln {

/// Finishes one warp's 16 channels. Make it before the products, which then hide its loads.
template <class T>
class ChannelEpilogue {
 public:
  __device__ ChannelEpilogue(const ConvEpilogue& epilogue, int first_channel) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      scale_[half] = value_of<T>(epilogue.scale, first_channel + fragment_row(half), 1);
      bias_[half] = value_of<T>(epilogue.bias, first_channel + fragment_row(half), 0);
    }
  }

  /// Writes the pixels from `first_pixel` on, and the channels from `first_chunk` on, of the `tile` whose box
  /// starts at `origin`.
  template <int Pixels>
  __device__ void finish(const ConvEpilogue& epilogue, const Box& box, const Sums<Pixels>& sums, char* tile,
                         Place origin, int first_pixel, int first_chunk) const {
    const int lane = lane_index();
    const unsigned address = ptx::shared_address(tile) +
                             chunk_offset(first_pixel + lane / 16 * 8 + lane % 8, first_chunk + lane / 8 % 2);
    const float floor = epilogue.relu ? 0 : __uint_as_float(0xff800000U);
    if (epilogue.side_use == SideInput::none) {
      write<SideInput::none>(sums, address, floor);
    } else if (epilogue.side_use == SideInput::residual) {
      write<SideInput::residual>(sums, address, floor);
    } else {
      write<SideInput::gate>(sums, address, floor);
    }

    if (epilogue.mask.data != nullptr) {
      __syncwarp();
      apply_mask<Pixels>(epilogue.mask, box, origin, tile, first_pixel + lane / 2, first_chunk + lane % 2);
    }
  }

 private:
  template <SideInput Use, int Pixels>
  __device__ void write(const Sums<Pixels>& sums, unsigned address, float floor) const {
#pragma unroll
    for (int step = 0; step < Pixels / 16; ++step) {
      unsigned words[4] = {};
      if constexpr (Use != SideInput::none) {
        ptx::load_matrices<true>(words, address + 16 * step * panel_row_bytes);
      }
#pragma unroll
      for (int word = 0; word < 4; ++word) {
        const Floats<2> results = Floats<2>().map([&](float, int i) {
          const float z = fmaf(sums.values[8 * step + 2 * word + i], scale_[word % 2], bias_[word % 2]);
          const float side = Word<T>::get(words[word], i);
          if constexpr (Use == SideInput::gate) {
            return side <= 0 ? 0 : z;
          } else {
            return ptx::max_or_nan(Use == SideInput::residual ? z + side : z, floor);
          }
        });
        words[word] = Word<T>::make(results.values);
      }
      ptx::store_transposed_matrices(words, address + 16 * step * panel_row_bytes);
    }
  }

  /// Zeroes what the mask drops of one chunk in every 16th pixel.
  template <int Pixels>
  static __device__ void apply_mask(const Image& mask, const Box& box, Place origin, char* tile,
                                    int first_pixel, int chunk) {
#pragma unroll 4
    for (int ahead = 0; ahead < Pixels; ahead += 16) {
      const Place at = place_in(box, origin, first_pixel + ahead, chunk);
      const Floats<8> keeps =
          load_or_zeros<8, Flag>(contains(mask, at) ? pixel_at<Flag>(mask, at) : nullptr, at.channel)
              .to_floats();
      auto* const results = reinterpret_cast<T*>(tile + chunk_offset(first_pixel + ahead, chunk));
      store_rounded<T>(results, 0, Pack<T, 8>::load(results).to_floats().map([&](float value, int i) {
        return keeps.values[i] != 0 ? value : 0;
      }));
    }
  }

  float scale_[2];
  float bias_[2];
};

}  // namespace kiln

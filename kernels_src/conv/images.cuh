// These functions address images, and move boxes of them as TMA does, for the GPUs that have none.
#pragma once

#include "common/shared_tile.cuh"
#include "conv/params.hpp"

namespace kiln {

__device__ inline bool contains(const Image& image, Place at) {
  return at.channel < image.channels && at.sample < image.samples &&
         static_cast<unsigned>(at.col) < static_cast<unsigned>(image.cols) &&
         static_cast<unsigned>(at.row) < static_cast<unsigned>(image.rows);
}

/// Returns the address of a pixel's first channel.
template <class T>
__device__ inline T* pixel_at(const Image& image, Place at) {
  return static_cast<T*>(image.data) + at.sample * image.sample_stride + at.row * image.row_stride +
         at.col * image.col_stride;
}

/// Returns the place of an element in a dense image of this shape, whose pixels have `pieces` pieces of
/// `piece_channels` each.
__device__ inline Place place_of_piece(const Image& image, i64 piece, int pieces, int piece_channels) {
  const auto pixel = static_cast<unsigned>(piece / pieces);
  const unsigned line = pixel / image.cols;
  return {static_cast<int>(piece - i64{pixel} * pieces) * piece_channels,
          static_cast<int>(pixel % image.cols), static_cast<int>(line / image.rows),
          static_cast<int>(line % image.rows)};
}

template <class T>
__device__ inline float value_of(const ChannelValues& values, int channel, float otherwise) {
  if (values.data == nullptr || channel >= values.count) {
    return otherwise;
  }
  return values.is_f32 ? static_cast<const float*>(values.data)[channel]
                       : to_float(static_cast<const T*>(values.data)[channel]);
}

/// Returns the offset of a chunk of 8 channels in a swizzled tile.
__device__ inline int chunk_offset(int pixel, int chunk) {
  return pixel * panel_row_bytes + (chunk ^ pixel % 8) * chunk_bytes;
}

/// Returns the place of a chunk of a pixel in the box that starts at `first`, and that takes every so many
/// rows and columns.
__device__ inline Place place_in(const Box& box, Place first, int pixel, int chunk, int row_step = 1,
                                 int col_step = 1) {
  return {first.channel + chunk * chunk_cols, first.col + (pixel & (box.cols() - 1)) * col_step,
          first.sample + (pixel >> box.col_bits & (box.samples() - 1)),
          first.row + (pixel >> (box.col_bits + box.sample_bits)) * row_step};
}

/// This is one box of an image, as the threads of a portable kernel move it. Each has one chunk of every 16th
/// pixel, and those lie below each other.
struct BoxView {
  const Image& image;
  Box box;
  Place first;
  int row_step = 1;
  int col_step = 1;

  /// Starts to fill a `tile` of so many `Pixels`, with zeros where there is no image. All threads call it.
  template <int Pixels>
  __device__ void load(char* tile) const {
    for_own_chunks<Pixels>(
        [&](int offset, const bf16* from, bool exists) { ptx::copy_or_zero(tile + offset, from, exists); });
  }

  template <int Pixels>
  __device__ void store(const char* tile) const {
    for_own_chunks<Pixels>([&](int offset, bf16* to, bool exists) {
      if (exists) {
        *reinterpret_cast<Words<4>*>(to) = *reinterpret_cast<const Words<4>*>(tile + offset);
      }
    });
  }

 private:
  template <int Pixels, class Visit>
  __device__ void for_own_chunks(Visit visit) const {
    static_assert(portable_row_pixels * row_threads == portable_conv_threads);
    const int chunk = static_cast<int>(threadIdx.x % row_threads);
    const int pixel = static_cast<int>(threadIdx.x / row_threads);
    const Place at = place_in(box, first, pixel, chunk, row_step, col_step);
    const unsigned rows = contains(image, {at.channel, at.col, at.sample, 0}) ? image.rows : 0;
    const int rows_ahead = (portable_row_pixels >> (box.col_bits + box.sample_bits)) * row_step;
    bf16* address = pixel_at<bf16>(image, at) + at.channel;
#pragma unroll
    for (int pass = 0; pass < Pixels / portable_row_pixels;
         ++pass, address += rows_ahead * image.row_stride) {
      visit(chunk_offset(pixel, chunk) + pass * portable_row_pixels * panel_row_bytes, address,
            static_cast<unsigned>(at.row + pass * rows_ahead) < rows);
    }
  }
};

/// Overlaps the loads of later steps with the products of earlier ones. `load(step, stage)` starts copies,
/// and `multiply(stage)` uses them. All threads call it, and may use the stages for other ends afterwards.
template <int Stages, class Load, class Multiply>
__device__ inline void run_in_stages(int steps, Load load, Multiply multiply) {
#pragma unroll 1
  for (int step = 1 - Stages; step < steps; ++step) {
    ptx::await_copies<Stages - 2>();
    __syncthreads();
    if (const int ahead = step + Stages - 1; ahead < steps) {
      load(ahead, ahead % Stages);
    }
    ptx::close_copy_group();
    if (step >= 0) {
      multiply(step % Stages);
    }
  }
  __syncthreads();
}

}  // namespace kiln

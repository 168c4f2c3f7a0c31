// The host passes these parameters to the kernels of batch norm and group norm, and both compile this file.
//
// Statistics are taken over each group of channels in each slab. Group norm has a slab for each sample, and
// batch norm one slab with a group for each channel. Partial results are records of 2 * channels + 1 floats:
// two numbers for each channel, and the count of a channel's elements.
#pragma once

#include "common/tile_params.hpp"

namespace kiln {

enum : int {
  merge_threads = 256,

  // A multiprocessor holds this many blocks of each reducing pass.
  resident_moment_blocks = 4,
  resident_gradient_blocks = 2,

  slice_threads = 256,       ///< of a block; also the most channels of a slice
  slice_padding_pairs = 16,  ///< put the sums of neighbouring channels on different banks
};

/// Returns how many blocks of a one-pass kernel the registers of a multiprocessor hold, given the `tensors`
/// that it reads and the size of its packs.
constexpr int most_slice_blocks(int tensors, int pack_size) {
  return tensors > 1 ? 2 : 4 - pack_size / 8;
}

enum class ChannelActivation : unsigned char { none, relu, silu };

/// Mirrors the floating-point values of `DType`.
enum class FloatType : unsigned char { f32, f16, bf16 };

/// Points to an optional vector, which is so short that its type can be left to run time.
struct AnyVector {
  void* data;
  FloatType type;
};

/// Names the coefficients that an element's result depends on. Each is a plane of [slabs, channels].
enum class Coefficient : unsigned char { mean, scale, bias, offset, slope, count };

/// Returns the room for the coefficients of a slice, which keeps what follows them aligned.
constexpr int slice_table_floats(int channels) {
  return (static_cast<int>(Coefficient::count) * channels + 1) / 2 * 2;
}

struct ChannelLayer {
  long long slabs;
  long long channels;
  long long group_size;
  AnyVector weight;
  AnyVector bias;
  float* mean;  ///< [slabs, groups]
  float* rstd;
  float* coefficients;
  float eps;

  [[nodiscard]] constexpr long long groups() const { return channels / group_size; }
  [[nodiscard]] constexpr long long record_size() const { return 2 * channels + 1; }
};

/// Holds the parameters of a pass over the elements. With the channels last, a matrix has a row for each
/// pixel, and otherwise one for each sample.
struct ChannelPassParams {
  Tiling tiling;
  ChannelLayer layer;
  Strided<const void> x;
  Strided<const void> residual;
  Strided<const void> dy;
  Strided<void> y;  ///< or dx
  Strided<void> dresidual;
  float* records;  ///< receives one for each band
  long long pixels;
  unsigned long long inverse_pixel_packs;  ///< (2^64 - 1) / the packs of a sample's channel
};

/// Holds the parameters of group norm in one pass. A slice is all pixels of a few whole groups in one sample.
/// The grid's x counts the bands of its pixels, each of which one block holds in shared memory, and the rows
/// of the grid take the slices in turn.
struct SliceParams {
  ChannelLayer layer;
  Strided<const void> x;
  Strided<const void> dy;
  Strided<void> y;  ///< or dx
  float* records;   ///< backward, receives one for each band of each sample
  unsigned slices;  ///< in all
  unsigned slices_per_sample;
  unsigned channels;  ///< of a slice
  unsigned pixels;
  unsigned band_pixels;
  unsigned slots;  ///< the most packs that a thread has of one tensor
};

enum class Statistics : unsigned char { from_records, running, given };

/// Holds the parameters of the small kernels between the passes.
struct ChannelMergeParams {
  ChannelLayer layer;
  const float* records;
  long long records_per_slab;
  float* record;  ///< optional; receives them all as one, in place of any statistics
  float* variance;
  AnyVector running_mean;
  AnyVector running_variance;
  AnyVector dweight;
  AnyVector dbias;
  float momentum;
  float gradient_scale;
  unsigned depth;  ///< threads for each group
  Statistics statistics;
  bool needs_two_values;  ///< true for batch norm, whose running variance is unbiased
};

}  // namespace kiln

// These are the parameters of the convolution kernels. Host and device both compile this file.
#pragma once

#include "common/tile_params.hpp"

namespace kiln {

// NOLINTBEGIN(modernize-avoid-c-arrays): the device has no std::array

enum : int {
  block_channels = 64,  ///< the channels of one box, which fill a row of a swizzled tile
  most_conv_stages = 16,
  most_conv_parts = 4,
  conv_control_bytes = 1024,  ///< the shared memory for barriers, which comes before the tiles

  portable_conv_threads = 128,
  portable_conv_pixels = 128,
  portable_gradient_pixels = 64,
  portable_row_pixels = 16,  ///< the most in one row of a box, which is what one pass of a block loads

  image_threads = 256,  ///< of the kernels that pad, crop and sum
};

/// Describes a tensor [samples, rows, cols, channels]. The matrix kernels take only images whose pixels are
/// dense and aligned multiples of 8 channels. They take a weight as [taps down, filters, taps across,
/// channels].
struct Image {
  void* data;
  long long sample_stride;
  long long row_stride;
  long long col_stride;
  long long channel_stride;
  int samples;
  int rows;
  int cols;
  int channels;
};

/// Names an element of an image, in the order in which TMA takes coordinates.
struct Place {
  int channel;
  int col;
  int sample;
  int row;
};

/// A box is the pixels of one tile. They lie in shared memory by row, then sample, then column. So the box
/// one row further down, which the next tap of a filter needs, starts `row_pixels()` later in a taller box.
struct Box {
  int col_bits;
  int sample_bits;
  int rows;

  /// Returns the box of a weight: one tap of 64 filters.
  static constexpr Box of_filters() { return {0, 0, block_channels}; }

  [[nodiscard]] constexpr int cols() const { return 1 << col_bits; }
  [[nodiscard]] constexpr int samples() const { return 1 << sample_bits; }
  [[nodiscard]] constexpr int row_pixels() const { return 1 << (col_bits + sample_bits); }
  [[nodiscard]] constexpr int pixels() const { return rows * row_pixels(); }
};

/// These are the boxes that cover an image.
struct Boxes {
  Box box;
  unsigned across;
  unsigned down;
  unsigned count;

  [[nodiscard]] constexpr Place origin(unsigned index, int channel) const {
    return {channel, static_cast<int>(index % across) << box.col_bits,
            static_cast<int>(index / across / down) << box.sample_bits,
            static_cast<int>(index / across % down) * box.rows};
  }
};

/// Says how a filter slides along one axis. Tap t of output i reads the input at `i * stride - padding + t`,
/// and the weight at `first_tap + t * tap_step`.
struct WindowAxis {
  int taps;
  int stride;
  int padding;
  int first_tap;
  int tap_step;
};

struct Window {
  WindowAxis down;
  WindowAxis across;

  /// Returns where a `tap`, with its channel, reads the input for an `output` pixel.
  [[nodiscard]] constexpr Place input_of(Place output, Place tap) const {
    return {tap.channel, output.col * across.stride - across.padding + tap.col, output.sample,
            output.row * down.stride - down.padding + tap.row};
  }

  /// Returns where a box of the weight starts. A `transposed` weight is summed over its filters.
  [[nodiscard]] constexpr Place weight_of(int output_channel, Place tap, bool transposed) const {
    return {transposed ? output_channel : tap.channel, across.first_tap + tap.col * across.tap_step,
            down.first_tap + tap.row * down.tap_step, transposed ? tap.channel : output_channel};
  }

  /// Returns a tap and a block of channels by their number. The taps of a column are neighbours.
  [[nodiscard]] constexpr Place tap_at(int index) const {
    return {index / down.taps / across.taps * block_channels, index / down.taps % across.taps, 0,
            index % down.taps};
  }

  /// Goes on to the tap with the next number.
  constexpr void advance(Place& tap) const {
    if (++tap.row == down.taps) {
      tap.row = 0;
      if (++tap.col == across.taps) {
        tap.col = 0;
        tap.channel += block_channels;
      }
    }
  }

  /// Returns how many taps and blocks of channels there are.
  [[nodiscard]] constexpr int steps(int channels) const {
    return (channels + block_channels - 1) / block_channels * across.taps * down.taps;
  }
};

/// Points to a value for each channel, or to none. The values are f32, or else of the images' type.
struct ChannelValues {
  const void* data;
  int count;
  bool is_f32;
};

/// Says what an epilogue does with its side input, which is shaped like the result.
enum class SideInput : unsigned char {
  none,
  residual,  ///< is added
  gate,      ///< zeroes the result where it is not positive, as the gradient of ReLU does
};

struct ConvEpilogue {
  ChannelValues scale = {};
  ChannelValues bias = {};
  Image side = {};
  Image mask = {};
  SideInput side_use = SideInput::none;
  bool relu = false;
};

/// The gradient of a strided convolution is several convolutions, whose outputs interleave. One launch does a
/// few such parts, and all others have only one.
struct ConvPart {
  Window window;
  Image y;
  ConvEpilogue epilogue;
};

struct ConvParams {
  Image x;
  Image weight;
  Boxes boxes;  ///< of the first part's y, which is the largest
  unsigned channel_tiles;
  int part_count;
  ConvPart parts[most_conv_parts];
};

/// Says how the kernel for Hopper uses its shared memory and its two consumers.
struct ConvStages {
  int strip_rows;    ///< of one load of x
  int strip_pixels;  ///< the room for one such load
  int strips;
  int filters;
  bool has_strips;     ///< whether one load of x serves a column of taps, and not only one tap
  bool shares_tiles;   ///< whether the consumers halve a tile's channels, and do not take turns
  bool keeps_filters;  ///< whether each stage would be filled with the same filters again and again
};

template <class Map>
struct ConvMapsOf {
  Map x;
  Map weight;
  Map y[most_conv_parts];
  Map side[most_conv_parts];
};

/// Says where the sums of dweight or dbias go.
struct GradientSums {
  Image image;
  bool is_f32;
  bool accumulates;
  bool is_in_packs;  ///< whether four channels can be stored at once
};

/// A block sums one tile of dweight over every `splits`th box. The tile has `filter_blocks` blocks of 64
/// filters by `groups` groups of panels, and a panel is one tap of 64 channels.
struct WeightGradientParams {
  Image dz;
  Image x;
  Window window;
  Boxes boxes;        ///< of dz
  GradientSums sums;  ///< is in packs. It is dweight, or else the first part
  long long part_floats;
  int filter_blocks;
  int groups;
  unsigned filter_tiles;
  unsigned tiles;
  unsigned splits;
  int stages;
  bool has_strips;  ///< whether a group is the three taps of a column, which one taller box serves
};

template <class Map>
struct WeightGradientMapsOf {
  Map dz;
  Map x;
};

struct SumPartsParams {
  const float* parts;  ///< each is shaped like `sums`, but dense and with `part_channels`
  long long count;
  int part_channels;
  unsigned depth;
  GradientSums sums;
};

struct EpilogueGradientParams {
  Tiling tiling;
  Strided<const void> dy;
  Strided<const void> y;  ///< for ReLU
  Strided<const void> mask;
  Strided<void> outputs[2];
  ChannelValues scales[2];
  float* parts;  ///< gets each band's sums, for dbias
};

struct PadParams {
  Image given;
  Image padded;  ///< is dense
  int left;      ///< the columns of zeros before those that are given
};

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace kiln

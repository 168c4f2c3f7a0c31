// What both planners of the convolutions search over, and the model by which they estimate a choice's time.
//
// Estimates count the cycles of one multiprocessor. Their constants were fitted to timings of all choices for
// the layers of ResNet-50 on an H100.
#pragma once

#include <algorithm>
#include <limits>
#include <optional>

#include "conv/params.hpp"
#include "ops/common/row_plan.hpp"
#include "ops/conv/shape.hpp"

namespace kiln::ops {

inline constexpr int pixel_bytes = 2 * block_channels;
inline constexpr int filter_block_bytes = block_channels * pixel_bytes;
inline constexpr int warpgroup_threads = 4 * warp_size;

inline constexpr double memory_bytes_per_cycle = 13;

/// Returns the cycles of a step in which the tensor cores do so many `products` of 64 x 64 by 64 x `cols`,
/// while `loaded_bytes` come from the L2 cache. Both operands and the loads share the bandwidth of shared
/// memory.
inline double step_cycles(double products, int cols, double loaded_bytes) {
  const double shared_bytes = products * (filter_block_bytes + cols * pixel_bytes) + loaded_bytes;
  return std::max({products * 2 * cols, shared_bytes / 128, loaded_bytes / 60 + 50});
}

/// Returns the cycles of a kernel whose products overlap its reading and writing of memory, but not wholly.
inline double with_memory(double products, const ConvShape& shape, const Gpu& gpu) {
  const double channels = shape.input_channels + 1.0 * shape.parts * shape.output_channels;
  const double memory =
      2 * channels * shape.samples * shape.rows * shape.cols / (memory_bytes_per_cycle * gpu.multiprocessors);
  return std::max(products, memory) + std::min(products, memory) / 4;
}

/// Holds the choice with the lowest estimate so far.
template <class Choice>
struct Cheapest {
  std::optional<Choice> choice;
  double cycles = std::numeric_limits<double>::infinity();

  void offer(double its_cycles, const Choice& it) {
    if (its_cycles < cycles) {
      *this = {it, its_cycles};
    }
  }

  /// Every shape has a choice, since a box of a single row always fits.
  [[nodiscard]] const Choice& best() const {
    return choice.value();  // NOLINT(bugprone-unchecked-optional-access)
  }
};

/// Returns how many pixels TMA can take on an axis with this stride.
constexpr int longest_side(int stride) {
  return stride > 8 ? 1 : 255 / stride + 1;
}

/// Calls `visit` with each shape of box that TMA can move and that has at most so many `pixels`, with as many
/// rows as that allows. Wide boxes come first, so that they win ties: their pixels are neighbours in memory.
template <class Visit>
void for_each_box(const ConvShape& shape, int pixels, Visit visit) {
  for (int col_bits = 8; col_bits >= 0; --col_bits) {
    for (Box box{col_bits, 0, 1}; box.row_pixels() <= pixels && box.cols() <= longest_side(shape.col_stride);
         ++box.sample_bits) {
      box.rows = std::min(pixels / box.row_pixels(), longest_side(shape.row_stride));
      visit(box);
    }
  }
}

inline Boxes boxes_of(const Box& box, const ConvShape& shape) {
  const auto across = static_cast<unsigned>(divide_up(shape.cols, box.cols()));
  const auto down = static_cast<unsigned>(divide_up(shape.rows, box.rows));
  return {box, across, down, across * down * static_cast<unsigned>(divide_up(shape.samples, box.samples()))};
}

/// Returns the boxes of so many `pixels` for a portable kernel, of which the fewest cover the image.
inline Boxes portable_boxes(ConvShape shape, int pixels) {
  shape.col_stride = 1;  // The threads follow any stride.
  Cheapest<Boxes> fewest;
  for_each_box(shape, portable_row_pixels, [&](Box box) {
    box.rows = pixels / box.row_pixels();
    fewest.offer(boxes_of(box, shape).count, boxes_of(box, shape));
  });
  return fewest.best();
}

/// Turing has room for only two stages.
inline int portable_stages(const Gpu& gpu) {
  return gpu.major >= 8 ? 3 : 2;
}

/// Says whether one taller box can serve all taps of a column. Each tap must then start a group of 8 pixels,
/// after which the swizzle repeats.
inline bool allows_strips(const Box& box, const ConvShape& shape) {
  return shape.taps_down > 1 && shape.row_stride == 1 && box.row_pixels() % 8 == 0 &&
         box.rows + shape.taps_down - 1 <= longest_side(1);
}

inline int blocks_of(int channels) {
  return static_cast<int>(divide_up(channels, block_channels));
}

}  // namespace kiln::ops

#include "ops/conv/plan.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>

#include "ops/common/row_plan.hpp"

namespace kiln::ops {
namespace {

constexpr KernelFile conv_file = shipped_file("conv/forward.cu");
constexpr KernelFile conv_hopper_file = shipped_file("conv/forward_hopper.cu");
constexpr KernelFile weight_gradient_file = shipped_file("conv/weight_gradient.cu");
constexpr KernelFile weight_gradient_hopper_file = shipped_file("conv/weight_gradient_hopper.cu");

constexpr int pixel_bytes = 2 * block_channels;
constexpr int filter_block_bytes = block_channels * pixel_bytes;
constexpr int warpgroup_threads = 4 * warp_size;

// The estimates count the cycles of one multiprocessor of an H100.
constexpr double l2_bytes_per_cycle = 52;
constexpr double memory_bytes_per_cycle = 13;
constexpr double shared_bytes_per_cycle = 128;
constexpr double cycles_per_stage = 100;
constexpr double load_latency = 2200;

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
};

/// Returns how many pixels TMA can take on an axis with this stride.
int longest_side(int stride) {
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

std::int64_t count_of(const Box& box, const ConvShape& shape) {
  return divide_up(shape.cols, box.cols()) * divide_up(shape.rows, box.rows) *
         divide_up(shape.samples, box.samples());
}

Boxes boxes_of(const Box& box, const ConvShape& shape) {
  return {box, static_cast<unsigned>(divide_up(shape.cols, box.cols())),
          static_cast<unsigned>(divide_up(shape.rows, box.rows)),
          static_cast<unsigned>(count_of(box, shape))};
}

/// Says whether one taller box can serve all taps of a column. Each tap must then start a group of 8 pixels,
/// after which the swizzle repeats.
bool allows_strips(const Box& box, const ConvShape& shape) {
  return shape.taps_down > 1 && shape.row_stride == 1 && box.row_pixels() % 8 == 0 &&
         box.rows + shape.taps_down - 1 <= longest_side(1);
}

int blocks_of(int channels) {
  return static_cast<int>(divide_up(channels, block_channels));
}

int steps_of(const ConvShape& shape) {
  return blocks_of(shape.input_channels) * shape.taps_down * shape.taps_across;
}

/// Returns the cycles of `wgmma` on 64 x 64 by 64 x `cols`, while `loaded_bytes` arrive in shared memory.
double product_cycles(int cols, double loaded_bytes) {
  return std::max(2.0 * cols,
                  (filter_block_bytes + cols * pixel_bytes + loaded_bytes) / shared_bytes_per_cycle);
}

/// This is what one consumer of the kernel for Hopper holds.
struct ConsumerTile {
  int pixels;
  int blocks;
};

constexpr std::array<ConsumerTile, 8> consumer_tiles = {
    {{256, 1}, {224, 1}, {192, 1}, {160, 1}, {128, 2}, {128, 1}, {96, 1}, {64, 1}}};

KernelName conv_hopper_kernel(DType dtype, ConsumerTile tile, WeightOrder order) {
  return {conv_hopper_file, "kiln::conv_hopper", dtype,
          tile.pixels,      tile.blocks,         order == WeightOrder::transposed};
}

/// This is one way to run the kernel for Hopper.
class HopperConv {
 public:
  HopperConv(const ConvShape& shape, const Gpu& gpu, ConsumerTile tile, Box box, bool shares_tiles,
             bool has_strips)
      : tile_(tile),
        box_(box),
        steps_(steps_of(shape)),
        parts_(shape.parts),
        tile_blocks_((shares_tiles ? 2 : 1) * tile.blocks),
        channel_tiles_(divide_up(blocks_of(shape.output_channels), tile_blocks_)),
        tiles_(count_of(box, shape) * channel_tiles_),
        grid_(std::min<std::int64_t>(tiles_, gpu.multiprocessors)) {
    const int taps = has_strips ? shape.taps_down : 1;
    stages_ = {.strip_taps = taps,
               .strip_pixels = tile.pixels + (taps - 1) * box.row_pixels(),
               .strips = 0,
               .filters = 0,
               .shares_tiles = shares_tiles,
               .keeps_filters = false};
    deal_stages(static_cast<int>(shared_bytes_for(1, gpu)) - shared_bytes());
  }

  [[nodiscard]] double cycles() const {
    if (stages_.strips < 2 || stages_.filters < 2) {
      return std::numeric_limits<double>::infinity();
    }
    const double strip = (box_.rows + stages_.strip_taps - 1.0) * box_.row_pixels() * pixel_bytes;
    const double loaded = strip / stages_.strip_taps + (stages_.keeps_filters ? 0 : filter_bytes());
    const int steps_ahead = std::min((stages_.strips - 1) * stages_.strip_taps,
                                     stages_.keeps_filters ? most_conv_stages : 2 * (stages_.filters - 1));
    const double step =
        std::max({tile_blocks_ * product_cycles(tile_.pixels, loaded / tile_blocks_),
                  loaded / l2_bytes_per_cycle + cycles_per_stage, load_latency / steps_ahead});

    const double products = steps_ * step;
    const double epilogue = parts_ * (tile_.blocks * tile_.pixels * 4.0 + 400);
    const auto rounds = static_cast<double>(divide_up(tiles_, grid_));
    return stages_.shares_tiles ? rounds * (products + epilogue)
                                : rounds * std::max(products, (products + epilogue) / 2) + epilogue;
  }

  [[nodiscard]] ConvPlan plan(DType dtype, const ConvShape& shape, WeightOrder order) const {
    return {{conv_hopper_kernel(dtype, tile_, order),
             {.grid = grid_,
              .block = 3 * warpgroup_threads,
              .shared_bytes = static_cast<std::size_t>(shared_bytes())}},
            boxes_of(box_, shape),
            static_cast<unsigned>(channel_tiles_),
            stages_};
  }

 private:
  [[nodiscard]] int strip_bytes() const { return stages_.strip_pixels * pixel_bytes; }
  [[nodiscard]] int filter_bytes() const { return tile_blocks_ * filter_block_bytes; }

  [[nodiscard]] int shared_bytes() const {
    return conv_control_bytes + 2 * tile_.blocks * tile_.pixels * pixel_bytes +
           stages_.strips * strip_bytes() + stages_.filters * filter_bytes();
  }

  /// Divides the `room` so that strips and filters are loaded about equally far ahead. A block whose tiles
  /// all have the same filters keeps them, if they fit.
  void deal_stages(int room) {
    const auto fitting = [&](int taken, int bytes) {
      return std::min<int>((room - taken) / bytes, most_conv_stages);
    };
    const int kept = std::max(steps_, 2);
    stages_.keeps_filters = grid_ % channel_tiles_ == 0 && kept <= fitting(3 * strip_bytes(), filter_bytes());
    if (stages_.keeps_filters) {
      stages_.filters = kept;
      stages_.strips = fitting(kept * filter_bytes(), strip_bytes());
    } else {
      stages_.strips = std::max(fitting(0, strip_bytes() + stages_.strip_taps * filter_bytes()), 2);
      stages_.filters = fitting(stages_.strips * strip_bytes(), filter_bytes());
    }
  }

  ConsumerTile tile_;
  Box box_;
  int steps_;
  int parts_;
  int tile_blocks_;
  std::int64_t channel_tiles_;
  std::int64_t tiles_;
  std::int64_t grid_;
  ConvStages stages_{};
};

ConvPlan plan_hopper_conv(const ConvTarget& target, const ConvShape& shape, WeightOrder order) {
  Cheapest<HopperConv> cheapest;
  for (const ConsumerTile tile : consumer_tiles) {
    for_each_box(shape, tile.pixels, [&](Box box) {
      box.rows = static_cast<int>(divide_up(shape.rows, divide_up(shape.rows, box.rows)));
      for (const bool shares_tiles : {false, true}) {
        for (const bool has_strips : {allows_strips(box, shape), false}) {
          const HopperConv it(shape, target.gpu, tile, box, shares_tiles, has_strips);
          cheapest.offer(it.cycles(), it);
        }
      }
    });
  }
  return cheapest.choice.value().plan(target.dtype, shape, order);
}

/// Turing has room for only two stages.
int portable_stages(const Gpu& gpu) {
  return gpu.major >= 8 ? 3 : 2;
}

Plan plan_portable_tile(const ConvTarget& target, int blocks, WeightOrder order) {
  const int stages = portable_stages(target.gpu);
  const int stage_bytes = portable_conv_pixels * pixel_bytes + blocks * filter_block_bytes;
  return {
      {conv_file, "kiln::conv", target.dtype, blocks, stages, order == WeightOrder::transposed},
      {.block = int{portable_conv_threads}, .shared_bytes = static_cast<std::size_t>(stages * stage_bytes)}};
}

/// Returns the box of so many `pixels` for a portable kernel, of which the fewest cover the image.
Boxes portable_boxes(ConvShape shape, int pixels) {
  shape.col_stride = 1;  // The threads follow any stride.
  Cheapest<Box> cheapest;
  for_each_box(shape, portable_row_pixels, [&](Box box) {
    box.rows = pixels / box.row_pixels();
    cheapest.offer(static_cast<double>(count_of(box, shape)), box);
  });
  return boxes_of(cheapest.choice.value(), shape);
}

ConvPlan plan_portable_conv(const ConvTarget& target, const ConvShape& shape, WeightOrder order) {
  const Boxes boxes = portable_boxes(shape, portable_conv_pixels);
  const int all_blocks = blocks_of(shape.output_channels);
  const int blocks =
      all_blocks > 1 && boxes.count * std::int64_t{all_blocks} >= 2 * target.gpu.multiprocessors ? 2 : 1;
  ConvPlan plan{plan_portable_tile(target, blocks, order),
                boxes,
                static_cast<unsigned>(divide_up(all_blocks, blocks)),
                {}};
  plan.config.grid = {std::int64_t{boxes.count} * plan.channel_tiles, shape.parts};
  return plan;
}

/// The registers of a consumer's sums limit how many consumers a block can have.
constexpr int most_consumers(int panels) {
  return std::min(4, 6 - panels);
}

KernelName weight_gradient_hopper_kernel(DType dtype, int panels) {
  return {weight_gradient_hopper_file, "kiln::weight_gradient_hopper", dtype, panels, most_consumers(panels)};
}

KernelName weight_gradient_kernel(const ConvTarget& target) {
  return {weight_gradient_file, "kiln::weight_gradient", target.dtype, portable_stages(target.gpu)};
}

/// This is one way to sum the gradient of a weight, on either kernel.
struct WeightSum {
  int panels;
  WeightGradientParams params;

  WeightSum(const ConvShape& shape, const Box& box, int filter_blocks, int groups, int group_panels)
      : panels(group_panels), params{} {
    params.boxes = boxes_of(box, shape);
    params.filter_blocks = filter_blocks;
    params.groups = groups;
    params.filter_tiles = static_cast<unsigned>(divide_up(blocks_of(shape.output_channels), filter_blocks));
    params.tiles = params.filter_tiles * static_cast<unsigned>(divide_up(steps_of(shape), groups * panels));
  }

  [[nodiscard]] int stage_bytes() const {
    const Box& box = params.boxes.box;
    const int group = box.pixels() + (panels - 1) * (params.has_strips ? box.row_pixels() : box.pixels());
    return (params.filter_blocks * box.pixels() + params.groups * group) * pixel_bytes;
  }

  /// Splits the sum among as many of the GPU's `resident` blocks as pays, and returns the cycles of all.
  double split(const ConvShape& shape, std::int64_t resident) {
    const int consumers = params.filter_blocks * params.groups;
    const double depth = params.boxes.box.pixels() / double{block_channels};
    const double step =
        std::max(
            consumers * depth * product_cycles(panels * block_channels, stage_bytes() / (consumers * depth)),
            stage_bytes() / l2_bytes_per_cycle) +
        cycles_per_stage;

    // A part is written and read again, and the L2 cache holds few of them.
    const double memory_rate = memory_bytes_per_cycle * static_cast<double>(resident);
    const double part = 8.0 * shape.output_channels * shape.input_channels * shape.taps_down *
                        shape.taps_across / memory_rate;
    const double most = std::min<double>(static_cast<double>(resident / params.tiles), params.boxes.count);
    params.splits =
        static_cast<unsigned>(std::max(std::min(most, std::sqrt(params.boxes.count * step / part)), 1.0));

    const auto waves = static_cast<double>(divide_up(std::int64_t{params.tiles} * params.splits, resident));
    const double products =
        waves * static_cast<double>(divide_up(params.boxes.count, params.splits) + 1) * step;
    const double reading = 2.0 * shape.samples * shape.rows * shape.cols *
                           (shape.input_channels + shape.output_channels) / memory_rate;
    return std::max(products, reading) + std::min(products, reading) / 8 + params.splits * part;
  }
};

/// Offers each arrangement of consumers that can take this box.
void offer_consumers(Cheapest<WeightSum>& cheapest, const ConvShape& shape, const Gpu& gpu, const Box& box) {
  const int room = static_cast<int>(shared_bytes_for(1, gpu)) - conv_control_bytes;
  for (int panels = 4; panels > 0; --panels) {
    for (int filter_blocks = 1; filter_blocks <= most_consumers(panels); ++filter_blocks) {
      for (int groups = 1; filter_blocks * groups <= most_consumers(panels); ++groups) {
        WeightSum it(shape, box, filter_blocks, groups, panels);
        it.params.has_strips = panels == shape.taps_down && allows_strips(box, shape);
        it.params.stages = std::min<int>(room / it.stage_bytes(), most_conv_stages);
        if (it.params.stages >= 3) {
          const double cycles = it.split(shape, gpu.multiprocessors);
          cheapest.offer(cycles, it);
        }
      }
    }
  }
}

WeightGradientPlan plan_hopper_weight_gradient(const ConvTarget& target, const ConvShape& shape) {
  // A product takes 16 pixels at a time, and each must have been loaded.
  Cheapest<WeightSum> cheapest;
  for_each_box(shape, 128, [&](Box box) {
    for (; box.rows > 0; --box.rows) {
      if (box.pixels() % 16 == 0) {
        offer_consumers(cheapest, shape, target.gpu, box);
      }
    }
  });

  const WeightSum& sum = cheapest.choice.value();
  const WeightGradientParams& params = sum.params;
  return {
      {weight_gradient_hopper_kernel(target.dtype, sum.panels),
       {.grid = std::int64_t{params.tiles} * params.splits,
        .block = params.filter_blocks * params.groups * warpgroup_threads + warp_size,
        .shared_bytes = static_cast<std::size_t>(conv_control_bytes + params.stages * sum.stage_bytes())}},
      params};
}

WeightGradientPlan plan_portable_weight_gradient(const ConvTarget& target, const ConvShape& shape) {
  WeightSum sum(shape, portable_boxes(shape, portable_gradient_pixels).box, 2, 2, 1);
  sum.split(shape, std::int64_t{2} * target.gpu.multiprocessors);
  return {{weight_gradient_kernel(target),
           {.grid = std::int64_t{sum.params.tiles} * sum.params.splits,
            .block = int{portable_conv_threads},
            .shared_bytes = static_cast<std::size_t>(portable_stages(target.gpu) * sum.stage_bytes())}},
          sum.params};
}

}  // namespace

ConvPlan plan_conv(const ConvTarget& target, const ConvShape& shape, WeightOrder order) {
  return target.uses_wgmma ? plan_hopper_conv(target, shape, order)
                           : plan_portable_conv(target, shape, order);
}

WeightGradientPlan plan_weight_gradient(const ConvTarget& target, const ConvShape& shape) {
  return target.uses_wgmma ? plan_hopper_weight_gradient(target, shape)
                           : plan_portable_weight_gradient(target, shape);
}

std::vector<KernelName> conv_kernels(const ConvTarget& target, WeightOrder order) {
  if (!target.uses_wgmma) {
    return {plan_portable_tile(target, 1, order).kernel, plan_portable_tile(target, 2, order).kernel};
  }
  std::vector<KernelName> kernels;
  for (const ConsumerTile tile : consumer_tiles) {
    kernels.push_back(conv_hopper_kernel(target.dtype, tile, order));
  }
  return kernels;
}

std::vector<KernelName> weight_gradient_kernels(const ConvTarget& target) {
  if (!target.uses_wgmma) {
    return {weight_gradient_kernel(target)};
  }
  std::vector<KernelName> kernels;
  for (int panels = 1; panels <= 4; ++panels) {
    kernels.push_back(weight_gradient_hopper_kernel(target.dtype, panels));
  }
  return kernels;
}

}  // namespace kiln::ops

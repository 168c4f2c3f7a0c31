// Plans a convolution, or the gradient of its input.
#include "ops/conv/plan.hpp"

#include <array>

#include "ops/conv/estimates.hpp"

namespace kiln::ops {
namespace {

constexpr KernelFile conv_file = shipped_file("conv/forward.cu");
constexpr KernelFile conv_hopper_file = shipped_file("conv/forward_hopper.cu");

/// There are so many sizes of tile because a layer has only a few tiles for each multiprocessor, and its time
/// is that of the one with the most.
constexpr std::array tile_pixels = {256, 224, 192, 160, 128, 96, 64};

KernelName conv_hopper_kernel(DType dtype, int pixels, WeightOrder order) {
  return {conv_hopper_file, "kiln::conv_hopper", dtype, pixels, order == WeightOrder::transposed};
}

/// This is one way to run the kernel for Hopper.
class HopperConv {
 public:
  HopperConv(const ConvShape& shape, const Gpu& gpu, int pixels, Box box, bool shares_tiles, bool has_strips)
      : pixels_(pixels),
        boxes_(boxes_of(box, shape)),
        steps_(blocks_of(shape.input_channels) * shape.taps),
        sharers_(shares_tiles ? 2 : 1),
        channel_tiles_(divide_up(blocks_of(shape.output_channels), sharers_)),
        grid_(std::min<std::int64_t>(boxes_.count * channel_tiles_, gpu.multiprocessors)) {
    stages_.strip_rows = box.rows + (has_strips ? shape.taps_down - 1 : 0);
    stages_.strip_pixels = pixels + (stages_.strip_rows - box.rows) * box.row_pixels();
    stages_.has_strips = has_strips;
    stages_.shares_tiles = shares_tiles;
    strip_steps_ = has_strips ? 1.0 * shape.taps / shape.tap_columns : 1;
    deal_stages(static_cast<int>(shared_bytes_for(1, gpu)) - shared_bytes());
  }

  [[nodiscard]] double cycles(const ConvShape& shape, const Gpu& gpu) const {
    if (stages_.strips < 2 || stages_.filters < 2) {
      return std::numeric_limits<double>::infinity();
    }

    // A step takes no less than the producers need to start its loads, and than its share of their latency.
    constexpr double producer_cycles = 270;
    constexpr double load_latency = 2300;
    const double loaded = stages_.strip_rows * boxes_.box.row_pixels() * pixel_bytes / strip_steps_ +
                          (stages_.keeps_filters ? 0 : filter_bytes());
    const double steps_ahead = std::min((stages_.strips - 1) * strip_steps_,
                                        stages_.keeps_filters ? 16 : 2.0 * (stages_.filters - 1));
    const double products = steps_ * std::max({step_cycles(sharers_, pixels_, loaded), producer_cycles,
                                               load_latency / steps_ahead});

    constexpr double epilogue_cycles_per_pixel = 5;
    constexpr double epilogue_latency = 450;
    const double epilogue = shape.parts * (epilogue_cycles_per_pixel * pixels_ + epilogue_latency);
    const double tile =
        stages_.shares_tiles ? products + epilogue : std::max(products, (products + epilogue) / 2);
    const auto rounds = static_cast<double>(divide_up(boxes_.count * channel_tiles_, grid_));
    const double last_store = epilogue_cycles_per_pixel / 2 * sharers_ * pixels_;
    return with_memory(rounds * tile + (stages_.shares_tiles ? 0 : epilogue), shape, gpu) + last_store;
  }

  [[nodiscard]] ConvPlan plan(DType dtype, WeightOrder order) const {
    const LaunchConfig config{.grid = grid_,
                              .block = 3 * warpgroup_threads,
                              .shared_bytes = static_cast<std::size_t>(shared_bytes())};
    return {{conv_hopper_kernel(dtype, pixels_, order), config},
            boxes_,
            static_cast<unsigned>(channel_tiles_),
            stages_};
  }

 private:
  [[nodiscard]] int strip_bytes() const { return stages_.strip_pixels * pixel_bytes; }
  [[nodiscard]] int filter_bytes() const { return sharers_ * filter_block_bytes; }

  [[nodiscard]] int shared_bytes() const {
    return conv_control_bytes + 2 * pixels_ * pixel_bytes + stages_.strips * strip_bytes() +
           stages_.filters * filter_bytes();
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
      stages_.strips =
          std::max(fitting(0, strip_bytes() + static_cast<int>(strip_steps_ * filter_bytes())), 2);
      stages_.filters = fitting(stages_.strips * strip_bytes(), filter_bytes());
    }
  }

  int pixels_;
  Boxes boxes_;
  int steps_;
  int sharers_;
  std::int64_t channel_tiles_;
  std::int64_t grid_;
  double strip_steps_;  ///< that one strip serves, on average
  ConvStages stages_{};
};

ConvPlan plan_hopper_conv(const ConvTarget& target, const ConvShape& shape, WeightOrder order) {
  Cheapest<HopperConv> cheapest;
  for (const int pixels : tile_pixels) {
    for_each_box(shape, pixels, [&](Box box) {
      box.rows = static_cast<int>(divide_up(shape.rows, divide_up(shape.rows, box.rows)));
      for (const bool shares_tiles : {false, true}) {
        for (const bool has_strips : {allows_strips(box, shape), false}) {
          const HopperConv it(shape, target.gpu, pixels, box, shares_tiles, has_strips);
          cheapest.offer(it.cycles(shape, target.gpu), it);
        }
      }
    });
  }
  return cheapest.best().plan(target.dtype, order);
}

KernelName portable_conv_kernel(const ConvTarget& target, int blocks, WeightOrder order) {
  return {conv_file,
          "kiln::conv",
          target.dtype,
          blocks,
          portable_stages(target.gpu),
          order == WeightOrder::transposed};
}

ConvPlan plan_portable_conv(const ConvTarget& target, const ConvShape& shape, WeightOrder order) {
  const Boxes boxes = portable_boxes(shape, portable_conv_pixels);
  const std::int64_t all_blocks = blocks_of(shape.output_channels);
  const bool fills_gpu = boxes.count * all_blocks >= std::int64_t{2} * target.gpu.multiprocessors;
  const int blocks = all_blocks > 1 && fills_gpu ? 2 : 1;
  const std::int64_t channel_tiles = divide_up(all_blocks, blocks);
  const std::size_t stage_bytes = portable_conv_pixels * pixel_bytes + blocks * filter_block_bytes;
  const LaunchConfig config{.grid = {boxes.count * channel_tiles, shape.parts},
                            .block = int{portable_conv_threads},
                            .shared_bytes = portable_stages(target.gpu) * stage_bytes};
  return {
      {portable_conv_kernel(target, blocks, order), config}, boxes, static_cast<unsigned>(channel_tiles), {}};
}

}  // namespace

ConvPlan plan_conv(const ConvTarget& target, const ConvShape& shape, WeightOrder order) {
  return target.uses_wgmma ? plan_hopper_conv(target, shape, order)
                           : plan_portable_conv(target, shape, order);
}

std::vector<KernelName> conv_kernels(const ConvTarget& target, WeightOrder order) {
  if (!target.uses_wgmma) {
    return {portable_conv_kernel(target, 1, order), portable_conv_kernel(target, 2, order)};
  }
  std::vector<KernelName> kernels;
  for (const int pixels : tile_pixels) {
    kernels.push_back(conv_hopper_kernel(target.dtype, pixels, order));
  }
  return kernels;
}

}  // namespace kiln::ops

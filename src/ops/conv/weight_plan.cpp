// Plans the gradient of a convolution's weight.
#include <cmath>

#include "ops/conv/estimates.hpp"
#include "ops/conv/plan.hpp"

namespace kiln::ops {
namespace {

constexpr KernelFile weight_gradient_file = shipped_file("conv/weight_gradient.cu");
constexpr KernelFile weight_gradient_hopper_file = shipped_file("conv/weight_gradient_hopper.cu");

constexpr int most_panels = 4;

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

/// This is one way to sum the gradient, on either kernel.
struct WeightSum {
  WeightSum(const ConvShape& shape, const Boxes& boxes, int filter_blocks, int groups, int group_panels)
      : panels(group_panels) {
    params.boxes = boxes;
    params.filter_blocks = filter_blocks;
    params.groups = groups;
    params.filter_tiles = static_cast<unsigned>(divide_up(blocks_of(shape.output_channels), filter_blocks));
    const std::int64_t all_panels = std::int64_t{blocks_of(shape.input_channels)} * shape.taps;
    params.tiles =
        params.filter_tiles * static_cast<unsigned>(divide_up(all_panels, std::int64_t{groups} * panels));
  }

  [[nodiscard]] int consumers() const { return params.filter_blocks * params.groups; }

  [[nodiscard]] int stage_bytes() const {
    const Box& box = params.boxes.box;
    const int group = box.pixels() + (panels - 1) * (params.has_strips ? box.row_pixels() : box.pixels());
    return (params.filter_blocks * box.pixels() + params.groups * group) * pixel_bytes;
  }

  /// Splits the sum among as many blocks as pays and as run at once, and returns the cycles of all.
  double split(const ConvShape& shape, const Gpu& gpu, int blocks_per_multiprocessor) {
    constexpr double shortest_step = 600;
    constexpr double handover_cycles = 50;
    const double products = consumers() * params.boxes.box.pixels() / double{block_channels};
    const double step =
        std::max(step_cycles(products, panels * block_channels, stage_bytes()), shortest_step) +
        handover_cycles;

    // A part is written and read again, and the L2 cache holds few of them.
    const double part = 10.0 * shape.output_channels * shape.input_channels * shape.taps /
                        (memory_bytes_per_cycle * gpu.multiprocessors);
    const unsigned resident = blocks_per_multiprocessor * gpu.multiprocessors;
    const double most = std::min(resident / params.tiles, params.boxes.count);
    params.splits =
        static_cast<unsigned>(std::max(std::min(most, std::sqrt(params.boxes.count * step / part)), 1.0));

    const std::int64_t waves = divide_up(std::int64_t{params.tiles} * params.splits, resident);
    const std::int64_t steps = waves * (divide_up(params.boxes.count, params.splits) + 1);
    return with_memory(static_cast<double>(steps) * step, shape, gpu) + params.splits * part;
  }

  [[nodiscard]] WeightGradientPlan plan(const KernelName& kernel, int threads, int barrier_bytes) const {
    const std::size_t shared_bytes = barrier_bytes + params.stages * stage_bytes();
    return {{kernel,
             {.grid = std::int64_t{params.tiles} * params.splits,
              .block = threads,
              .shared_bytes = shared_bytes}},
            params};
  }

  int panels;
  WeightGradientParams params{};
};

/// Offers each arrangement of consumers that can take this box.
void offer_consumers(Cheapest<WeightSum>& cheapest, const ConvShape& shape, const Gpu& gpu, const Box& box) {
  const int room = static_cast<int>(shared_bytes_for(1, gpu)) - conv_control_bytes;
  const Boxes boxes = boxes_of(box, shape);
  for (int panels = most_panels; panels > 0; --panels) {
    for (int filter_blocks = 1; filter_blocks <= most_consumers(panels); ++filter_blocks) {
      for (int groups = 1; filter_blocks * groups <= most_consumers(panels); ++groups) {
        WeightSum it(shape, boxes, filter_blocks, groups, panels);
        it.params.has_strips = panels == shape.taps_down && allows_strips(box, shape);
        it.params.stages = std::min<int>(room / it.stage_bytes(), most_conv_stages);
        if (it.params.stages >= 3) {
          const double cycles = it.split(shape, gpu, 1);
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
  const WeightSum& sum = cheapest.best();
  return sum.plan(weight_gradient_hopper_kernel(target.dtype, sum.panels),
                  sum.consumers() * warpgroup_threads + warp_size, conv_control_bytes);
}

WeightGradientPlan plan_portable_weight_gradient(const ConvTarget& target, const ConvShape& shape) {
  WeightSum sum(shape, portable_boxes(shape, portable_gradient_pixels), 2, 2, 1);
  sum.params.stages = portable_stages(target.gpu);
  sum.split(shape, target.gpu, 2);
  return sum.plan(weight_gradient_kernel(target), portable_conv_threads, 0);
}

}  // namespace

WeightGradientPlan plan_weight_gradient(const ConvTarget& target, const ConvShape& shape) {
  return target.uses_wgmma ? plan_hopper_weight_gradient(target, shape)
                           : plan_portable_weight_gradient(target, shape);
}

std::vector<KernelName> weight_gradient_kernels(const ConvTarget& target) {
  if (!target.uses_wgmma) {
    return {weight_gradient_kernel(target)};
  }
  std::vector<KernelName> kernels;
  for (int panels = 1; panels <= most_panels; ++panels) {
    kernels.push_back(weight_gradient_hopper_kernel(target.dtype, panels));
  }
  return kernels;
}

}  // namespace kiln::ops

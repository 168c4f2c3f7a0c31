#include "ops/map/plan.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <limits>
#include <tuple>

#include "ops/common/broadcast.hpp"
#include "ops/common/row_plan.hpp"
#include "ops/common/shipped.hpp"

namespace kiln::ops {
namespace {

using MapOperands = std::span<const MapOperand>;

static_assert(max_map_axes == Dims::max_rank);

/// Mirrors `MapShape` in kernels_src/map/operands.cuh.
struct MapRuns {
  explicit MapRuns(MapOperands operands) {
    int widest = 1;
    int input_bytes = 0;
    for (const auto& [tensor, role] : operands) {
      const auto bytes = static_cast<int>(size_of(tensor->dtype));
      widest = std::max(widest, bytes);
      input_bytes += role == MapRole::input ? bytes : 0;
      inputs += int{role == MapRole::input};
      totals += int{role >= MapRole::sum};
    }
    length = map_run_length(widest, inputs);
    const bool has_outputs = inputs + totals < std::ssize(operands);
    slots = map_slots(length * input_bytes, has_outputs);
    leader = has_outputs ? inputs : 0;
  }

  int inputs = 0;
  int totals = 0;
  int length;
  int slots;
  int leader;
};

/// Returns the axes, counted from the last, in the order in which threads take them. The first
/// output orders them, or else the largest input.
std::array<int, max_map_axes> axis_order(MapOperands operands) {
  const Layout& model = *std::ranges::max_element(operands, {}, [](const MapOperand& it) {
                           return std::pair(it.role == MapRole::output, it.tensor->layout->size());
                         })->tensor->layout;
  std::array<int, max_map_axes> order = {0, 1, 2, 3, 4, 5, 6, 7};
  std::ranges::sort(order, {}, [&](int back) {
    const std::int64_t stride = stride_from_end(model, back);
    return std::tuple(stride == 0, std::abs(stride), back);
  });
  return order;
}

/// Appends an axis. One that carries on where the last ends, in every tensor, merges into that.
void append_axis(MapParams& params, MapOperands operands, std::int64_t size, int back, bool may_merge) {
  MapAxis& last = params.axes[std::max(params.rank - 1, 0)];
  bool merges = may_merge;
  for (std::size_t i = 0; merges && i < operands.size(); ++i) {
    merges = stride_from_end(*operands[i].tensor->layout, back) ==
             last.strides[i] * static_cast<std::int64_t>(last.size);
  }
  if (merges) {
    last.size *= size;
    return;
  }

  MapAxis& axis = params.axes[params.rank++];
  axis.size = size;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    axis.strides[i] = stride_from_end(*operands[i].tensor->layout, back);
  }
}

/// Fills in the axes, with their sizes in elements. Returns whether axis 0 is reduced.
bool gather_axes(MapParams& params, MapOperands operands, const Dims& shape) {
  const std::array order = axis_order(operands);
  const auto is_reduced = [&](int back) {
    return operands.back().role >= MapRole::sum && size_from_end(*operands.back().tensor->layout, back) == 1;
  };
  const auto is_long = [&](int back) { return size_from_end(shape, back) != 1; };
  const auto first = std::ranges::find_if(order, is_long);
  if (first == order.end()) {
    params.axes[0].size = 1;
    params.inner_rank = params.rank = 1;
    return false;
  }

  for (const bool is_inner : {true, false}) {
    params.inner_rank = params.rank;
    for (const int back : order) {
      if (is_long(back) && (is_reduced(back) == is_reduced(*first)) == is_inner) {
        append_axis(params, operands, size_from_end(shape, back), back, params.rank > params.inner_rank);
      }
    }
  }
  return is_reduced(*first);
}

/// Returns an axis along which an input is dense, if it pays to transpose that with axis 0. Otherwise 0.
int transposed_map_axis(const MapParams& params, const MapRuns& runs) {
  // With a shorter axis most of a warp would idle, and gathering finds its neighbours in the L1 cache.
  constexpr std::uint64_t least_size = 16;
  for (int axis = 1; axis < params.rank && params.axes[0].size >= least_size; ++axis) {
    for (int input = 0; input < runs.inputs; ++input) {
      if (params.axes[axis].strides[input] == 1 && params.axes[0].strides[input] > 1 &&
          params.axes[axis].size >= least_size) {
        return axis;
      }
    }
  }
  return 0;
}

/// Says whether some row of the leading tensor starts between two aligned runs.
bool has_unaligned_rows(const MapParams& params, MapOperands operands, const MapRuns& runs) {
  const Rows& leader = *operands[runs.leader].tensor;
  std::uint64_t elements = reinterpret_cast<std::uintptr_t>(leader.data) / size_of(leader.dtype);
  for (int axis = 1; axis < params.rank; ++axis) {
    elements |= params.axes[axis].strides[runs.leader];
  }
  return params.axes[0].strides[runs.leader] == 1 && elements % runs.length != 0;
}

/// Returns how many threads share the `runs` of a row. Those of a long row take whole cache lines.
std::int64_t threads_along_row(std::int64_t runs, int slots) {
  constexpr std::int64_t line_runs = 8;
  const std::int64_t least = std::max(divide_up(runs, slots), std::min<std::int64_t>(runs, 2));
  return least > 2 * line_runs ? divide_up(least, line_runs) * line_runs : least;
}

/// Prepares the axes from `first` up to `end` for division, and returns the product of their sizes.
std::uint64_t count_indices(MapParams& params, int first, int end) {
  std::uint64_t count = 1;
  for (MapAxis& axis : std::span(params.axes).subspan(first, end - first)) {
    count *= axis.size;
    axis.reciprocal = std::numeric_limits<std::uint64_t>::max() / std::max<std::uint64_t>(axis.size, 1);
  }
  return count;
}

/// Shapes the blocks of a reduction, and returns how many threads of each share a kept index. An inner index
/// that is reduced stands for so many `slots`.
std::int64_t shape_reducing_blocks(MapPlan& plan, int slots) {
  constexpr std::int64_t terms_per_thread =
      8;  // With fewer, a thread spends its time on starting and ending.
  constexpr std::int64_t coalescing_lanes = 8;
  const auto threads_for = [](std::int64_t count, std::int64_t most) {
    return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(std::min(count, most)));
  };

  MapParams& params = plan.params;
  const auto inner = static_cast<std::int64_t>(params.inner_count);
  const auto outer = static_cast<std::int64_t>(params.outer_count);
  const bool reduces_inner = plan.kernel == MapKernel::reduce_inner;
  const std::int64_t team =
      reduces_inner ? std::max(threads_for(inner * slots / terms_per_thread, map_threads),
                               threads_for(inner, coalescing_lanes))
                    : threads_for(outer / terms_per_thread, map_threads / threads_for(inner, warp_size));
  params.inner_threads = static_cast<unsigned>(reduces_inner ? team : map_threads / team);
  plan.config.grid = divide_up(reduces_inner ? outer : inner, map_threads / team);
  return team;
}

void plan_reduction(MapPlan& plan, const MapRuns& runs, const Gpu& gpu) {
  constexpr std::int64_t least_terms_per_thread = 16;

  const bool reduces_inner = plan.kernel == MapKernel::reduce_inner;
  const auto reduced =
      static_cast<std::int64_t>(reduces_inner ? plan.params.inner_count : plan.params.outer_count);
  const std::uint64_t kept = reduces_inner ? plan.params.outer_count : plan.params.inner_count * runs.length;
  const std::int64_t team = shape_reducing_blocks(plan, runs.slots);

  // One wave of blocks leaves the fewest splits to merge. Where the splits are too coarse to fill it evenly,
  // several waves even out their ends.
  const std::int64_t blocks_per_multiprocessor = 2 * plan.config.grid.x <= gpu.multiprocessors ? 2 : 16;
  const std::int64_t to_fill =
      blocks_per_multiprocessor * gpu.multiprocessors / std::max<std::int64_t>(plan.config.grid.x, 1);
  plan.config.grid.y = std::max<std::int64_t>(
      std::min(to_fill, reduced * (reduces_inner ? runs.slots : 1) / team / least_terms_per_thread), 1);
  plan.split_bytes = kept * runs.totals * sizeof(float);
}

/// Says whether a transpose is wide enough for whole tiles, and has a tensor that takes no vectors along it.
bool suits_tiles(const MapParams& params, MapOperands operands, const MapRuns& runs) {
  constexpr std::int64_t most_stride = 1 << 22;  // Offsets within a tile have 32 bits.
  std::uint64_t elements = 0;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const auto [across, down] = std::pair(params.axes[0].strides[i], params.axes[1].strides[i]);
    if (std::max(std::abs(across), std::abs(down)) > most_stride) {
      return false;
    }
    if (across == 1 || down == 1) {
      const Rows& tensor = *operands[i].tensor;
      elements |= reinterpret_cast<std::uintptr_t>(tensor.data) / size_of(tensor.dtype) |
                  (across == 1 ? down : across);
    }
  }
  return elements % runs.length != 0 && params.cols >= std::int64_t{warp_size} * runs.length / 2;
}

void plan_transposed_map(MapPlan& plan, MapOperands operands, const MapRuns& runs, int axis) {
  MapParams& params = plan.params;
  std::swap(params.axes[1], params.axes[axis]);
  params.rows = static_cast<std::int64_t>(params.axes[1].size);

  // A tile belongs to a block in `map_tiles`, and to a warp in `map_transposed`.
  const bool has_blocks = suits_tiles(params, operands, runs);
  params.axes[0].size =
      divide_up(params.cols, std::int64_t{has_blocks ? int{warp_size} : map_tile_cols} * runs.length);

  // Bands of four tiles give both directions long runs of memory, but few tiles must not leave one half
  // empty.
  constexpr std::int64_t least_banded_tiles = 16;
  const std::int64_t tiles_down =
      divide_up(params.rows, has_blocks ? int{warp_size} : map_tile_rows * runs.length);
  params.band_shift = tiles_down % 4 == 0 || tiles_down >= least_banded_tiles ? 2 : 0;
  params.axes[1].size = divide_up(tiles_down, 1 << params.band_shift);
  params.outer_count = count_indices(params, 2, params.rank);

  const auto tiles = static_cast<std::int64_t>(count_indices(params, 0, 2) * params.outer_count)
                     << params.band_shift;
  plan.kernel = has_blocks ? MapKernel::tiles : MapKernel::transposed;
  plan.config.grid = has_blocks ? tiles : divide_up(tiles, int{map_threads} / warp_size);
}

}  // namespace

std::string map_tensor_type(std::size_t index, DType dtype, MapRole role) {
  constexpr std::array<std::string_view, 4> roles = {"input", "output", "sum", "maximum"};
  return formatted("kiln::MapTensor<{}, {}, kiln::MapRole::{}>", index, device_type(dtype),
                   roles.at(static_cast<std::size_t>(role)));
}

MapPlan::MapPlan(std::span<const MapOperand> operands, const Dims& shape, const Gpu& gpu) {
  const MapRuns runs(operands);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    params.data[i] = operands[i].tensor->as();
  }
  const bool reduces_inner = gather_axes(params, operands, shape);
  params.cols = static_cast<std::int64_t>(params.axes[0].size);
  if (const int axis = runs.totals == 0 ? transposed_map_axis(params, runs) : 0; axis > 0) {
    plan_transposed_map(*this, operands, runs, axis);
    return;
  }

  // A thread that keeps totals for its columns must have the same ones in every row.
  params.shifts = params.cols > runs.length && (runs.totals == 0 || reduces_inner) &&
                  has_unaligned_rows(params, operands, runs);
  const std::int64_t row_runs = divide_up(params.cols + (params.shifts ? runs.length - 1 : 0), runs.length);
  const std::int64_t row_threads =
      runs.totals == 0 || reduces_inner ? threads_along_row(row_runs, runs.slots) : row_runs;
  params.axes[0].size = row_threads;
  params.slot_cols = row_threads * runs.length;
  params.inner_count = count_indices(params, 0, params.inner_rank);
  params.outer_count = count_indices(params, params.inner_rank, params.rank);
  if (runs.totals == 0) {
    config.grid = divide_up(static_cast<std::int64_t>(params.inner_count), map_threads);
  } else {
    kernel = reduces_inner ? MapKernel::reduce_inner : MapKernel::reduce_outer;
    plan_reduction(*this, runs, gpu);
  }
}

void MapPlan::plan_merge() {
  (kernel == MapKernel::reduce_inner ? params.inner_count : params.outer_count) = config.grid.y;
  shape_reducing_blocks(*this, 1);
}

}  // namespace kiln::ops

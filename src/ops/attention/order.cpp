#include "ops/attention/order.hpp"

#include <algorithm>

#include "ops/common/row_plan.hpp"

namespace kiln::ops {
namespace {

constexpr KernelFile schedule_file = shipped_file("attention/schedule.cu");

/// Returns how many heads can be in use together, if the tiles of each read so many bytes again and again.
int heads_within_l2(std::int64_t head_bytes) {
  // This is a third of an H100's L2, whose two halves may each hold a copy. Twice as much was no faster.
  constexpr std::int64_t l2_share = 16 << 20;
  return static_cast<int>(std::max<std::int64_t>(l2_share / std::max<std::int64_t>(head_bytes, 1), 1));
}

}  // namespace

AttentionOrder::AttentionOrder(const AttentionSizes& sizes, const TileOrder& order)
    : order_(order), is_packed_(sizes.is_packed) {
  const std::int64_t rows = order.is_of_keys != 0 ? sizes.keys : sizes.queries;
  order_.tiles = static_cast<int>(divide_up(rows, order.tile_rows));
  order_.section_heads =
      static_cast<int>(std::min<std::int64_t>(order.section_heads, sizes.samples * order.heads));

  // Each packed sequence may end in a tile that is not full, and so may the rows after the last.
  most_tiles_ = is_packed_ ? rows / order.tile_rows + sizes.sequences + 1 : sizes.samples * order_.tiles;
}

AttentionOrder AttentionOrder::of_queries(const AttentionSizes& sizes, int tile_rows) {
  // The tiles of a group of heads all read the same k and v.
  const std::int64_t section = heads_within_l2(4 * sizes.keys * sizes.head_size) * sizes.group();
  return {sizes,
          {.schedule = nullptr,
           .heads = static_cast<int>(sizes.heads),
           .tile_rows = tile_rows,
           .is_of_keys = 0,
           .tiles = 0,
           .section_heads = static_cast<int>(std::min(section, sizes.samples * sizes.heads))}};
}

AttentionOrder AttentionOrder::of_keys(const AttentionSizes& sizes, int tile_rows, int slices) {
  // The tiles of a head all read q and do, and add to the f32 sums of dq.
  return {sizes,
          {.schedule = nullptr,
           .heads = static_cast<int>(sizes.key_heads * slices),
           .tile_rows = tile_rows,
           .is_of_keys = 1,
           .tiles = 0,
           .section_heads = heads_within_l2(8 * sizes.queries * sizes.head_size) * slices}};
}

std::size_t AttentionOrder::schedule_bytes() const {
  const std::size_t bytes = sizeof(Schedule) + (is_packed_ ? most_tiles_ * sizeof(PackedTile) : 0);
  return divide_up(static_cast<std::int64_t>(bytes), access_bytes) * access_bytes;
}

TileOrder AttentionOrder::with(void* schedule) const {
  TileOrder order = order_;
  order.schedule = static_cast<Schedule*>(schedule);
  return order;
}

KernelName schedule_kernel() {
  return {schedule_file, "kiln::schedule_attention", int{schedule_threads}};
}

void launch_schedule(const Call& call, const SequenceParams& batch, std::span<const TileOrder> orders) {
  call.launch(schedule_kernel(), {.grid = orders.size(), .block = schedule_threads},
              ScheduleParams{batch, {orders.front(), orders.back()}});
}

}  // namespace kiln::ops

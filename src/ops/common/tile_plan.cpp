#include "ops/common/tile_plan.hpp"

namespace kiln::ops {
namespace {

/// Narrow blocks make for few bands, and this many places are still enough for whole lines of memory.
constexpr std::int64_t widest_of_few_tiles = 16;

/// Returns the shape of a block, without dividing the rows among blocks. A block is at most `widest` places
/// across, and all are about equally full.
Tiling block_for(const TileProblem& problem, std::int64_t widest) {
  const std::int64_t rows = std::max<std::int64_t>(problem.rows, 1);
  const std::int64_t places = std::max<std::int64_t>(problem.places, 1);
  const auto useful_depth = static_cast<std::int64_t>(
      std::bit_ceil(static_cast<std::uint64_t>(divide_up(rows, problem.thread_rows))));
  const std::int64_t room =
      std::max<std::int64_t>(max_tile_threads / useful_depth, problem.rows_are_adjacent ? 1 : widest);

  const std::int64_t place_blocks = divide_up(places, room);
  const std::int64_t width = divide_up(places, place_blocks);
  return {.rows = problem.rows,
          .places = problem.places,
          .block_step = 0,
          .block_span = 0,
          .round_step = 0,
          .row_blocks = 0,
          .place_blocks = static_cast<unsigned>(place_blocks),
          .width = static_cast<unsigned>(width),
          .depth = static_cast<unsigned>(std::min(max_tile_threads / width, useful_depth))};
}

std::int64_t round_rows(const Tiling& tiling) {
  return std::int64_t{tile_unroll} * tiling.depth;
}

}  // namespace

TilePlan plan_tiles(const TileProblem& problem, int rounds) {
  Tiling tiling = block_for(problem, max_tile_threads);
  tiling.round_step = round_rows(tiling);
  tiling.block_step = tiling.block_span = rounds * tiling.round_step;
  tiling.row_blocks =
      static_cast<unsigned>(std::max<std::int64_t>(divide_up(problem.rows, tiling.block_step), 1));
  return {tiling, problem.slabs};
}

TilePlan plan_few_tiles(const TileProblem& problem, std::int64_t blocks) {
  Tiling tiling = block_for(problem, widest_of_few_tiles);
  const std::int64_t room = blocks / (std::max<std::int64_t>(problem.slabs, 1) * tiling.place_blocks);
  tiling.row_blocks = static_cast<unsigned>(
      std::max<std::int64_t>(std::min(room, divide_up(problem.rows, round_rows(tiling))), 1));
  tiling.block_step = round_rows(tiling);
  tiling.block_span = problem.rows;
  tiling.round_step = tiling.row_blocks * tiling.block_step;
  return {tiling, problem.slabs};
}

std::int64_t most_band_columns(std::int64_t slabs, std::int64_t cols, std::int64_t blocks) {
  // Either each slab is one band, or each block has its share of one.
  return std::max(slabs * cols, blocks * std::min(cols, widest_of_few_tiles * pack_size_for({DType::f16})));
}

int tile_pack_size(std::initializer_list<const Rows*> tensors, int pack_size) {
  const bool are_whole =
      std::ranges::all_of(tensors, [&](const Rows* it) { return it->cols % pack_size == 0; });
  return are_whole && alignment_of(tensors, pack_size) == Alignment::packs ? pack_size : 1;
}

}  // namespace kiln::ops
